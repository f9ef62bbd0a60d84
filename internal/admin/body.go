package admin

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A name that is repeated inside a member of raw JSON is its reader's affair.
var strictly = json.JoinOptions(json.RejectUnknownMembers(true), jsontext.AllowDuplicateNames(true))

// ReadBody decodes the request of a hot operation into a struct, in one pass
// where huma makes two. A body of more than limit bytes gets tooLarge.
func ReadBody[T any](w http.ResponseWriter, r *http.Request, limit int64, tooLarge func() error) (in T, err error) {
	text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return in, tooLarge()
	} else if err != nil {
		return in, BrokenBody(err)
	}
	if err := json.Unmarshal(text, &in, strictly); err != nil {
		// A fault of syntax, wherever it is, says more than one of an earlier member.
		return in, describeMalformed(cmp.Or(json.Unmarshal(text, new(jsontext.Value), strictly), err), reflect.TypeFor[T]())
	}
	return in, nil
}

func describeMalformed(err error, body reflect.Type) error {
	e, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return Invalid("the request is not valid JSON: %.300v", err)
	case errors.Is(e, json.ErrUnknownName):
		var names []string
		for field := range body.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			names = append(names, name)
		}
		return Invalid("unknown member %.100q; there are %s", e.JSONPointer.LastToken(), strings.Join(names, ", "))
	case e.JSONPointer == "":
		return Invalid("the request must be a JSON object")
	}
	return Invalid("%s must be %s", e.JSONPointer[1:], kindsInWords[e.GoType.Kind()])
}

var kindsInWords = map[reflect.Kind]string{
	reflect.String: "a string", reflect.Bool: "true or false", reflect.Int64: "a whole number", reflect.Slice: "a list",
	reflect.Struct: "a time such as 2030-01-31T12:00:00Z",
}

// Content describes a JSON body of type T, for an operation of [API.Handle].
func Content[T any](a *API) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{"application/json": {Schema: a.huma.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")}}
}
