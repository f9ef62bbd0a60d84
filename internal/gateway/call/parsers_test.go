package call

import (
	"strings"
	"testing"

	"github.com/weirproject/weir/internal/gateway/rawjson"
	"github.com/weirproject/weir/internal/source"
)

var replies = map[string]string{
	"_|": "null", "$-1|": "null", "*-1|": "null", "#t|": "true", ":-7|": "-7", "(9007199254740993000000|": "9007199254740993000000",
	",1.5|": "1.5", ",-inf|": `"-Infinity"`, ",-nan|": `"NaN"`, "+OK|": `"OK"`, "$0||": `""`, `$4|a|"|`: `"a\r\n\""`, "=6|txt:hi|": `"hi"`,
	"*0|": "[]", "~2|$1|[|*1|_|": `["[",[null]]`, "%2|$0||:1|:2|%0|": `{"":1,"2":{}}`,
	"*1|-ERR no|": "", "%1|*0|:1|": "", "$5|ab|": "", ":x|": "", "*2|:1|": "",
}

func crlf(reply string) []byte { return []byte(strings.ReplaceAll(reply, "|", "\r\n")) }

func TestRedisRepliesBecomeJSON(t *testing.T) {
	for reply, want := range replies {
		if got, err := (&respReader{rest: crlf(reply)}).appendValue(nil); string(got) != want || (err != nil) != (want == "") {
			t.Errorf("%s gave %s, %v; want %s", reply, got, err, want)
		}
	}
}

func FuzzARedisReplyIsJSONOrAnError(f *testing.F) {
	for reply := range replies {
		f.Add(crlf(reply), len(reply)%2 == 0)
	}
	f.Fuzz(func(t *testing.T, reply []byte, holdJSON bool) {
		if doc, err := (&respReader{reply[:min(len(reply), 9000)], holdJSON}).appendValue(nil); err == nil && !rawjson.Valid(doc) {
			t.Errorf("got %q", doc)
		}
	})
}

func FuzzAStatementBindsOnlyItsArguments(f *testing.F) {
	f.Add("select $2, '$3;', $1 -- ?;", uint8(2))
	f.Add(`insert into t values (?, "\"?") /* ; */ returning id;`, uint8(1))
	f.Add("select $$;$$, e'\\'', a$1, $0, $99999999999999999999", uint8(0))
	f.Fuzz(func(t *testing.T, text string, args uint8) {
		for _, kind := range sqlKinds {
			s, err := parseStatement(text, kind, int(args))
			if err != nil {
				continue
			}
			for _, arg := range s.order {
				if arg < 0 || arg >= int(args) {
					t.Errorf("%s binds argument %d", kind, arg)
				}
			}
			if kind == source.Postgres && s.text != text+"\n" {
				t.Errorf("PostgreSQL gets %q", s.text)
			}
		}
	})
}
