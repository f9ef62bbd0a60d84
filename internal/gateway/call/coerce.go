package call

import (
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weirproject/weir/internal/gateway/rawjson"
)

// appendCoerced mends what protobuf's JSON refuses but references cannot help:
// a numeric claim for a string field, and "true" from a query for a bool.
func appendCoerced(dst, object []byte, message protoreflect.MessageDescriptor) []byte {
	if object[0] != '{' || message.ParentFile().Package() == "google.protobuf" {
		return append(dst, object...)
	}
	dst = append(dst, '{')
	for quoted, value := range rawjson.Members(object) {
		dst = append(append(rawjson.AppendComma(dst), quoted...), ':')
		name := string(rawjson.Unquote(quoted))
		field := message.Fields().ByTextName(name)
		if field == nil {
			field = message.Fields().ByJSONName(name)
		}
		if field == nil || !field.IsList() || value[0] != '[' {
			dst = appendCoercedField(dst, value, field)
			continue
		}
		dst = append(dst, '[')
		for element := range rawjson.Elements(value) {
			dst = appendCoercedField(rawjson.AppendComma(dst), element, field)
		}
		dst = append(dst, ']')
	}
	return append(dst, '}')
}

func appendCoercedField(dst, value []byte, field protoreflect.FieldDescriptor) []byte {
	switch {
	case field == nil || field.IsMap():
	case field.Message() != nil:
		return appendCoerced(dst, value, field.Message())
	case field.Kind() == protoreflect.StringKind && (value[0] == '-' || value[0] >= '0' && value[0] <= '9'):
		return rawjson.AppendString(dst, value)
	case field.Kind() == protoreflect.BoolKind && (string(value) == `"true"` || string(value) == `"false"`):
		return append(dst, rawjson.Unquote(value)...)
	}
	return append(dst, value...)
}
