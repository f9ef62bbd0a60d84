package call

import (
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/weirproject/weir/internal/gateway/rawjson"
)

// postgresList is a JSON array as a parameter. pgx asks it for the form that
// the statement wants: JSON for jsonb, or elements for `id = any($1)`.
type postgresList struct {
	json string
	pgtype.FlatArray[pgtype.Text]
}

func newPostgresList(array []byte) postgresList {
	list := postgresList{string(array), pgtype.FlatArray[pgtype.Text]{}}
	for element := range rawjson.Elements(array) {
		isNull := element[0] == 'n'
		if element[0] == '"' {
			element = rawjson.Unquote(element)
		}
		list.FlatArray = append(list.FlatArray, pgtype.Text{String: string(element), Valid: !isNull})
	}
	return list
}

func (l postgresList) MarshalJSON() ([]byte, error) { return []byte(l.json), nil }
