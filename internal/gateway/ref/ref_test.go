package ref

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/weirproject/weir/guard"
)

const pattern = "/in/{id}/{rest...}"

func newParser() *Parser {
	return &Parser{Pattern: pattern, Parts: []string{"list", "skipped", "user"}}
}

func scopeFor(t *testing.T, target string) *Scope {
	t.Helper()
	scope := &Scope{
		Body:   []byte(`{"text":"a\"b\r\n","n":9007199254740993,"none":null,"up":"x/../y","empty":[],"no":false}`),
		Claims: []byte(`{"sub":"42","https://example.com/org":7}`),
		Parts:  [][]byte{[]byte(`[{"id":4},{"id":null},{"id":9}]`), nil, []byte(`{"name":"A&B"}`)},
	}
	mux := http.NewServeMux()
	mux.HandleFunc(pattern, func(_ http.ResponseWriter, r *http.Request) { scope.Request, scope.Query = r, r.URL.Query() })
	mux.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, target, nil))
	return scope
}

// describe gives a result, or an error's outcome and text.
func describe(result string, err error) string {
	switch {
	case errors.Is(err, ErrNothing):
		return "nothing"
	case err != nil:
		return guard.OutcomeOf(err).String() + ": " + err.Error()
	}
	return result
}

func TestValuesStayInTheirPlaceInAURL(t *testing.T) {
	for _, c := range []struct{ request, template, want string }{
		{"/in/AC%2FDC/", "/tag/{path.id}", "/tag/AC%2FDC"},
		{"/in/100%25/", "/tag/{path.id}", "/tag/100%25"},
		{"/in/a%3Fb%23c/", "/tag/{path.id}/x", "/tag/a%3Fb%23c/x"},
		{"/in/a&role=editor/", "/?user={path.id}&role=viewer", "/?user=a%26role%3Deditor&role=viewer"},
		{"/in/1/a/b%2Fc", "/v2/{path.rest}", "/v2/a/b%2Fc"},
		{"/in/1/", "/v?id={parts.list.id}", "/v?id=4&id=9"},
		{"/in/1/?t=a&t=b", "/v?t={query.t}", "/v?t=a&t=b"},
		{"/in/1/", "/é x/{body.n}?q=by:{parts.user.name}&flag", "/%C3%A9%20x/9007199254740993?q=by:A%26B&flag"},
		{"/in/1/", "/v?page={query.page?}&size={query.size?20}", "/v?size=20"},
		{"/in/1/", `/{auth.https://example\.com/org}`, "/7"},
		{"/in/1/", "/{body.up}", "invalid: body.up cannot hold . or .. as a path segment"},
		{"/in/1/?t=", "/a/{query.t}/b", "invalid: query.t is empty"},
		{"/in/1/?t=a&t=b", "/{query.t}", "invalid: query.t is given more than once"},
		{"/in/1/", "/v?x={query.x}", "invalid: query.x is missing"},
		{"/in/1/", "/{body.none}", "invalid: body.none is null"},
		{"/in/1/", "/{auth.role}", "forbidden: auth.role is missing"},
		{"/in/1/", "/{parts.user.id}", "declined: parts.user.id is missing"},
		{"/in/1/", "/{parts.list.id}", "declined: parts.list.id must be a string, a number or a boolean"},
		{"/in/1/", "/{parts.skipped.id}", "nothing"},
		{"/in/1/", "/v?id={body.empty}", "nothing"},
	} {
		template, err := newParser().URL(c.template)
		if err != nil {
			t.Fatal(err)
		}
		if got := describe(template.Fill(scopeFor(t, c.request))); got != c.want {
			t.Errorf("%s for %s = %s, want %s", c.template, c.request, got, c.want)
		}
	}
}

func parseYAML(t *testing.T, text string) *yaml.Node {
	t.Helper()
	var doc yaml.Node
	if err := yaml.Unmarshal([]byte(text), &doc); err != nil {
		t.Fatal(err)
	}
	return doc.Content[0]
}

func TestJSONKeepsTypesAndDigits(t *testing.T) {
	for template, want := range map[string]string{
		`{n: "{body.n}", text: "<{body.text}>", id: "{path.id}", ids: "{parts.list.id}"}`: `{"n":9007199254740993,"text":"<a\"b\r\n>","id":"1","ids":[4,null,9]}`,
		`{a: "{body.x?}", b: "{body.none}", c: ["{body.x?}"], d: "{body.x?5}"}`:           `{"b":null,"c":[null],"d":5}`,
		`[123456789012345678901234567890, 0x1f, True, ~, "1", 2027-01-02, "", {}]`:        `[123456789012345678901234567890,31,true,null,"1","2027-01-02","",{}]`,
		`"{{user}:{{{auth.sub}} { id }"`:                                                  `"{user}:{42} { id }"`,
		`{a: "{body.x}"}`:                                                                 "invalid: body.x is missing",
	} {
		parsed, err := newParser().JSON(parseYAML(t, template))
		if err != nil {
			t.Fatal(err)
		}
		filled, err := parsed.Append(nil, scopeFor(t, "/in/1/"))
		if got := describe(string(filled), err); got != want {
			t.Errorf("%s = %s, want %s", template, got, want)
		}
	}
}

func TestAHeaderValueStaysOnOneLine(t *testing.T) {
	template, _ := newParser().Text("by {body.text}")
	if got, want := describe(template.FillHeader(scopeFor(t, "/in/1/"))), "invalid: body.text has a control character"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestConditions(t *testing.T) {
	scope := scopeFor(t, "/in/1/?on=1&off=false")
	for text, want := range map[string]bool{
		"{auth.sub}": true, "{query.on}": true, "{parts.list}": true,
		"{query.off}": false, "{query.x}": false, "{body.no}": false, "{body.none}": false, "{body.empty}": false, "{parts.skipped}": false,
	} {
		if ref, err := newParser().Ref(text); err != nil || ref.Holds(scope) != want {
			t.Errorf("%s: want %v (error %v)", text, want, err)
		}
	}
}

func TestMistakesAreFoundAtLoad(t *testing.T) {
	for template, want := range map[string]string{
		"/{id}":              "as in {path.id}",
		"/{path.other}":      "has no {other}",
		"/{parts.nobody.id}": `no part "nobody"`,
		"/{auth.sub":         "no closing brace",
		"/{body..x}":         "empty field name",
		"http://host/x":      "must start with /",
		"/a/../b":            "cannot have . or ..",
		"/100%":              "broken % escape",
		"/a?{query.x}=1":     "name cannot be a reference",
	} {
		if _, err := newParser().URL(template); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", template, err, want)
		}
	}
	if _, err := newParser().JSON(parseYAML(t, "[{auth.sub}]")); err == nil || !strings.Contains(err.Error(), "quote it") {
		t.Errorf("a bare reference: got %v", err)
	}
}
