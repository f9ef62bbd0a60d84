package rawjson

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func TestValidRefusesWhatIsNotOneDocument(t *testing.T) {
	for _, doc := range []string{"", "{", `{"a":1}}`, `1,"admin":true`, `"\x"`, "\"\xff\"", "NaN", strings.Repeat("[", 8<<20)} {
		if Valid([]byte(doc)) {
			t.Errorf("%.20q passed", doc)
		}
	}
	if repeated := []byte(`{"a":1,"a":2}`); !Valid(repeated) || ValidStrict(repeated) {
		t.Error("only the strict check should refuse a repeated name")
	}
}

func TestLookup(t *testing.T) {
	doc := []byte(`{ "big" : 9007199254740993, "q\"}": "\\", "\u0061": {"b": null},
		"list": [ {"id":4,"tags":["x"]}, {"id":9,"tags":[ ]}, {"id":1,"tags":["y","z"],"only":1} ], "none": []}`)
	for field, want := range map[string]string{
		"big": "9007199254740993", `q"}`: `"\\"`, "a.b": "null", "list.id": "[4,9,1]", "list.1.id": "9",
		"list.tags": `["x","y","z"]`, "none.id": "[]",
		"a.c": "", "big.x": "", "list.only": "", "list.3": "", "list.-1": "",
	} {
		if got, found := Lookup(doc, strings.Split(field, ".")); string(got) != want || found != (want != "") {
			t.Errorf("%s = %s, %v; want %s", field, got, found, want)
		}
	}
}

func TestPickKeepsOnlyWhatIsNamed(t *testing.T) {
	for _, c := range []struct{ fields, doc, want string }{
		{"id owner.name", `{"id": 9007199254740993, "secret":"}", "owner":{"name":"a","mail":"b"}}`, `{"id":9007199254740993,"owner":{"name":"a"}}`},
		{"items.id", `{"items":[{"id":1,"x":2}, {"x":3}, [{"id":5,"x":6}]]}`, `{"items":[{"id":1},{},[{"id":5}]]}`},
		{"id", `[{"id":1,"x":2},"secret"]`, `[{"id":1},null]`},
		{"owner.name", `{"owner":"secret"}`, `{"owner":null}`},
		{"a.b a", `{"a":{"b":1,"c":2}}`, `{"a":{"b":1,"c":2}}`},
		{"a a.b", `{"a":{"b":1,"c":2}}`, `{"a":{"b":1,"c":2}}`},
		{`a\.b`, `{"a.b":1,"a":{"b":2}}`, `{"a.b":1}`},
		{"misspelt", `{"secret":1}`, `{}`},
	} {
		pick, err := NewPick(strings.Fields(c.fields))
		if err != nil {
			t.Fatal(err)
		}
		if got := pick.Append(nil, []byte(c.doc)); string(got) != c.want {
			t.Errorf("pick %s of %s = %s, want %s", c.fields, c.doc, got, c.want)
		}
	}
}

// The scanner trusts Valid, so whatever passes it must read as encoding/json reads it.
func FuzzScannerAgreesWithADecoder(f *testing.F) {
	for _, seed := range []string{`{"a":[1, {"a":"\\\""}] ,"b":-1e3}`, `[[],{}, "]",true]`, `"x"`, `{"\u0061":{}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, doc []byte) {
		if doc = Trim(doc); !ValidStrict(doc) {
			return
		}
		if picked := (Pick{"a": {"a": nil}, "b": nil}).Append(nil, doc); !Valid(picked) {
			t.Fatalf("picked %s", picked)
		}
		var want map[string]json.RawMessage
		if doc[0] != '{' || json.Unmarshal(doc, &want) != nil {
			return
		}
		got := map[string]json.RawMessage{}
		for name, value := range Members(doc) {
			got[string(Unquote(name))] = bytes.Clone(value)
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}

// Picking again changes nothing, and a picked field keeps its value.
func FuzzPickAndLookup(f *testing.F) {
	f.Add(`{"a":[{"b":1,"c":2},{"b":[3, 4]}],"d":0}`, "a.b", "d")
	f.Add(`[{"a.b":"}"}, 7]`, `a\.b`, "0")
	f.Fuzz(func(t *testing.T, text, field, other string) {
		doc := Trim([]byte(text))
		pick, err := NewPick([]string{field, other})
		if err != nil || !ValidStrict(doc) {
			return
		}
		picked := pick.Append(nil, doc)
		if !Valid(picked) || !bytes.Equal(pick.Append(nil, picked), picked) {
			t.Fatalf("picked %s", picked)
		}
		path, _ := SplitPath(field) // NewPick has read it
		want, found := Lookup(doc, path)
		if found && !Valid(want) {
			t.Fatalf("found %s", want)
		}
		if got, _ := Lookup(picked, path); found && !strings.ContainsAny(field, "0123456789") && !bytes.Equal(got, want) {
			t.Fatalf("%s was %s, and is %s", field, want, got)
		}
	})
}
