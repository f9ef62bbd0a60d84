package config

import (
	"encoding/json"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"
)

// Schema returns a JSON Schema of weir.yaml, for editors. It is made from the
// same types that the loader checks a file against.
func Schema() ([]byte, error) {
	schema := schemaOf(reflect.TypeFor[Config]())
	schema.Schema, schema.Title = "https://json-schema.org/draft/2020-12/schema", "weir.yaml"
	schema.Defs = map[string]*jsonschema.Schema{
		"duration": {Type: "string", Pattern: `^(0|-?([0-9.]+(ns|us|µs|ms|s|m|h))+|.*\$\{\w+\}.*)$`},
		"integer":  {Types: []string{"integer", "string"}, Pattern: fromEnvironment},
		"number":   {Types: []string{"number", "string"}, Pattern: fromEnvironment},
		"boolean":  {Types: []string{"boolean", "string"}, Pattern: fromEnvironment},
		"text":     {Types: []string{"string", "number", "boolean"}},
	}
	text, err := json.MarshalIndent(schema, "", " ")
	return append(text, '\n'), err
}

// fromEnvironment applies only to strings, so it lets ${NAME} stand for a number.
const fromEnvironment = `\$\{\w+\}`

func schemaOf(t reflect.Type) *jsonschema.Schema {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	defined := func(name string) *jsonschema.Schema { return &jsonschema.Schema{Ref: "#/$defs/" + name} }
	switch zero := reflect.Zero(t); {
	case isFreeForm(t):
		return &jsonschema.Schema{}
	case t == durationType:
		return defined("duration")
	case isText(t):
		return defined("text")
	case t.Kind() == reflect.Bool:
		return defined("boolean")
	case zero.CanInt() || zero.CanUint():
		return defined("integer")
	case zero.CanFloat():
		return defined("number")
	case t.Kind() == reflect.Slice:
		return &jsonschema.Schema{Types: []string{"array", "null"}, Items: schemaOf(t.Elem())}
	case t.Kind() == reflect.Map:
		return &jsonschema.Schema{Types: []string{"object", "null"}, AdditionalProperties: schemaOf(t.Elem())}
	}
	object := &jsonschema.Schema{
		Types: []string{"object", "null"}, Properties: map[string]*jsonschema.Schema{},
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
	for name, field := range fieldsOf(t) {
		object.Properties[name] = schemaOf(field)
	}
	return object
}
