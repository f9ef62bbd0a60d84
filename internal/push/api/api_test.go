package api

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/weirproject/weir/internal/push/hub"
	"github.com/weirproject/weir/internal/push/wire"
)

func TestARecordThatMultipliesTooFarIsRefused(t *testing.T) {
	record := `{"channels":[` + strings.Repeat(`"a",`, 2000) + `"a"],"data":"` + strings.Repeat("x", 60_000) + `"}`
	if batch, err := ReadRecord(nil, []byte(record), 10_000); len(batch) > 0 || !strings.Contains(fmt.Sprint(err), "for each channel") {
		t.Errorf("got %d messages and %v", len(batch), err)
	}
}

func FuzzARecordGivesMessagesOrAFinalError(f *testing.F) {
	for _, seed := range []string{
		`{"channel":"a","data":{"a":1,"a":2},"tags":{"k":"v"}}`, `{"channels":["a","b"],"b64data":"AP8=","idempotency_key":"k"}`,
		`{"channels":["a","b","c","d"]}`, `{"channel":"a","channels":["b"]}`, `{"channel":"a","version":1}`, `null`, `[[[`, "",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, record []byte) {
		batch, err := ReadRecord([]hub.Publish{{Channel: "before"}}, record, 3)
		if added := len(batch) - 1; (added == 0) != (err != nil) || added > 3 || batch[0].Channel != "before" {
			t.Fatalf("got %+v and %v", batch, err)
		}
		if err != nil && wire.ErrorOf(err).Temporary {
			t.Fatalf("%v would block its partition", err)
		}
	})
}

func FuzzABatchHasACallForEachCommand(f *testing.F) {
	for _, seed := range []string{
		`[{"publish":{"channel":"a","data":1}},{"nothing":[1]},{"disconnect":{"user":"1","disconnect":{"code":4000}}}]`,
		`[{"publish":null},{"broadcast":{"channels":["a"]}}]`, `[{"info":{},"info":{}}]`, `[{}]`, `[1]`, `[]`, `{}`, `[{"history":`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, commands []byte) {
		var calls callList
		if json.Unmarshal(commands, &calls, reading) != nil {
			return
		}
		var plain []struct{}
		if err := json.Unmarshal(commands, &plain, reading); err != nil || len(plain) != len(calls) {
			t.Fatalf("%d calls for %d commands, %v", len(calls), len(plain), err)
		}
		for _, c := range calls {
			if (c.command == nil) == (c.err == nil) || c.err != nil && !wire.IsJSON(c.appendReply(nil, c.method)) {
				t.Fatalf("read as %+v", c)
			}
		}
	})
}
