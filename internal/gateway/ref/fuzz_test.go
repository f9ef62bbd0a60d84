package ref

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/weirproject/weir/internal/gateway/rawjson"
	"github.com/weirproject/weir/internal/source"
)

func FuzzATemplateThatLoadsCanBeFilled(f *testing.F) {
	for _, seed := range []string{"/a/{path.rest}?x={parts.list.id}&{{", "/{query.t?a b}{auth.sub}", `{a: ["{body}", "x{body.n}"], b: "{query.z?}", c: 0x1f}`, "&a [*a]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		scope := scopeFor(t, "/in/1/a/b?t=x")
		if template, err := newParser().URL(text); err == nil {
			if target, err := template.Fill(scope); err == nil && (target[0] != '/' || strings.ContainsAny(target, " #\r\n")) {
				t.Errorf("the URL is %q", target)
			}
		}
		var document yaml.Node
		if strings.Count(text, "*") > 1 || yaml.Unmarshal([]byte(text), &document) != nil || len(document.Content) == 0 {
			return
		}
		if template, err := newParser().JSON(document.Content[0]); err == nil {
			if doc, err := template.Append(nil, scope); err == nil && !rawjson.Valid(doc) {
				t.Errorf("the JSON is %q", doc)
			}
		}
	})
}

func FuzzAValueStaysInItsPlace(f *testing.F) {
	for _, seed := range []string{"a&role=editor", "../x", "%2e%2e", "a/b?c#d", `","admin":true`, "a\r\nb: c", "..;"} {
		f.Add(seed)
	}
	target, _ := newParser().URL("/a/{query.v}/b?user={query.v}&role=viewer")
	header, _ := newParser().Text("x {query.v}")
	body, _ := newParser().JSON(&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: "x {query.v}"})
	f.Fuzz(func(t *testing.T, value string) {
		scope := &Scope{Query: url.Values{"v": {value}}}
		if filled, err := target.Fill(scope); err == nil {
			u, err := url.ParseRequestURI(filled)
			if err != nil || source.CheckTarget(filled) != nil || strings.Count(u.EscapedPath(), "/") != 3 || u.Path != "/a/"+value+"/b" ||
				u.Query().Encode() != (url.Values{"user": {value}, "role": {"viewer"}}).Encode() {
				t.Errorf("the URL is %q", filled)
			}
		}
		if line, _ := header.FillHeader(scope); strings.ContainsAny(line, "\r\n\x00") {
			t.Errorf("the header is %q", line)
		}
		var got string
		if doc, _ := body.Append(nil, scope); utf8.ValidString(value) && (json.Unmarshal(doc, &got) != nil || got != "x "+value) {
			t.Errorf("the JSON is %q", doc)
		}
	})
}
