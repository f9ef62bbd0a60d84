package hub

import (
	"fmt"
	"testing"
	"time"

	"github.com/centrifugal/protocol"

	"github.com/weirproject/weir/internal/push/wire"
)

func FuzzAParcelSurvivesBeingPassedOn(f *testing.F) {
	content := wire.Content{Data: []byte("1"), Tags: map[string]string{"id": "1-a"}, Info: &protocol.ClientInfo{User: "42"}}
	for _, parcel := range parcelsOf([]*wire.Publication{
		{Channel: "a", Content: content, Offset: 7, Born: time.UnixMicro(5)}, {Channel: "notice:a#42", Content: content, Offset: 1, Notice: true},
		{Channel: "a", Offset: 9, Hint: true}, {Channel: "state:a", Content: content, Version: 1 << 50},
	}) {
		f.Add(parcel.Body)
	}
	f.Add(parcelOf(eventTag, &protocol.Push{Channel: "a", Join: new(protocol.Join)}).Body)
	f.Add([]byte{})
	describe := func(p *wire.Publication) string {
		return fmt.Sprint(p.Channel, string(p.Data), p.Tags, p.Info.GetUser(), p.Offset, p.Version, p.Born.UnixMicro(), p.Notice, p.Hint)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		p, event := unpack(body)
		if p == nil {
			return
		}
		again, _ := unpack(parcelsOf([]*wire.Publication{p})[0].Body)
		if event != nil || again == nil || describe(again) != describe(p) {
			t.Fatalf("%+v came back as %+v", p, again)
		}
	})
}
