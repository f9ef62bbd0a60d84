package route

import (
	"bytes"
	"slices"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func FuzzAMessageYieldsOnlyWhatItHolds(f *testing.F) {
	for _, seed := range []string{"", "p\x01a\x00\x02bc", "p\x05a", "p\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "q\x01a,{}", "q\xff", "a\x01{}", "a", "z"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		var got [][]byte
		r := New(Options{Metrics: prometheus.NewRegistry(), Receive: func(bodies [][]byte) { got = bodies }})
		r.calls.answering = nil // there is no Redis to answer through
		r.calls.open(1)
		r.dispatch(t.Context(), message, nil)
		first, again := got, []byte{parcelsTag}
		for _, body := range first {
			again = appendBody(again, body)
		}
		if r.dispatch(t.Context(), again, nil); len(again) > max(1, len(message)) || !slices.EqualFunc(first, got, bytes.Equal) {
			t.Fatalf("read as %q, and then as %q", first, got)
		}
	})
}
