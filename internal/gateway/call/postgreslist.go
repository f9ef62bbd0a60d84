package call

import (
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/weirproject/weir/internal/gateway/rawjson"
)

// postgresList is a JSON array as a parameter. pgx asks it for the form that
// the statement wants: JSON for jsonb, an array for `id = any($1)`.
type postgresList string

func (l postgresList) MarshalJSON() ([]byte, error) { return []byte(l), nil }

// TextValue returns the array's literal, in which the server reads each element.
func (l postgresList) TextValue() (pgtype.Text, error) {
	return pgtype.Text{String: string(appendArrayLiteral(nil, []byte(l))), Valid: true}, nil
}

func appendArrayLiteral(dst, array []byte) []byte {
	dst = append(dst, '{')
	for element := range rawjson.Elements(array) {
		dst = rawjson.AppendComma(dst)
		switch element[0] {
		case 'n':
			dst = append(dst, "NULL"...)
			continue
		case '"':
			element = rawjson.Unquote(element)
		}
		dst = append(dst, '"')
		for _, c := range element {
			if c == '"' || c == '\\' {
				dst = append(dst, '\\')
			}
			dst = append(dst, c)
		}
		dst = append(dst, '"')
	}
	return append(dst, '}')
}
