package call

import (
	"database/sql"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/weirproject/weir/internal/gateway/rawjson"
	"github.com/weirproject/weir/internal/setting"
	"github.com/weirproject/weir/internal/source"
)

// rowWriter appends rows as JSON objects. It is its own [sql.Scanner], so a
// value goes from the driver's buffer to the answer with no copy between.
type rowWriter struct {
	out     []byte
	limit   setting.Size
	columns []*sql.ColumnType
	members [][]byte // "name": of each column
	next    int      // the column that Scan gets next
	targets []any    // the writer, once for each column
}

func newRowWriter(rows *sql.Rows, out []byte, limit setting.Size) (*rowWriter, error) {
	columns, err := rows.ColumnTypes()
	w := &rowWriter{out: out, limit: limit, columns: columns, targets: make([]any, len(columns))}
	w.members = make([][]byte, len(columns))
	for i, column := range columns {
		w.targets[i], w.members[i] = w, append(rawjson.AppendString(make([]byte, 0, len(column.Name())+3), column.Name()), ':')
	}
	return w, err
}

func (w *rowWriter) appendRow(rows *sql.Rows) error {
	w.out, w.next = append(w.out, '{'), 0
	err := rows.Scan(w.targets...)
	if w.out = append(w.out, '}'); err == nil && len(w.out) > int(w.limit) {
		return source.TooLarge(w.limit)
	}
	return err
}

// Scan appends the next column.
func (w *rowWriter) Scan(value any) error {
	column := w.columns[w.next]
	w.out = append(rawjson.AppendComma(w.out), w.members[w.next]...)
	w.next++
	switch value := value.(type) {
	case nil:
		w.out = append(w.out, rawjson.Null...)
	case bool:
		w.out = strconv.AppendBool(w.out, value)
	case int64:
		w.out = strconv.AppendInt(w.out, value, 10)
	case uint64:
		w.out = strconv.AppendUint(w.out, value, 10)
	case float32:
		w.out = rawjson.AppendFloat(w.out, float64(value), 32)
	case float64:
		w.out = rawjson.AppendFloat(w.out, value, 64)
	case time.Time:
		w.out = appendTime(w.out, value, column.DatabaseTypeName())
	case string:
		if len(value) > int(w.limit) {
			return source.TooLarge(w.limit) // before it is copied
		}
		w.out = appendText(w.out, value, column.DatabaseTypeName())
	case []byte:
		if len(value) > int(w.limit) {
			return source.TooLarge(w.limit)
		}
		w.out = appendBytes(w.out, value, column.DatabaseTypeName())
	default:
		return fmt.Errorf("a %T has no JSON form", value)
	}
	return nil
}

func appendTime(dst []byte, value time.Time, sqlType string) []byte {
	layout := time.RFC3339Nano
	if sqlType == "DATE" {
		layout = time.DateOnly
	}
	return append(value.UTC().AppendFormat(append(dst, '"'), layout), '"')
}

func appendBytes(dst, value []byte, sqlType string) []byte {
	switch sqlType {
	case "", "BYTEA", "BIT", "BINARY", "VARBINARY", "BLOB", "TINYBLOB", "MEDIUMBLOB", "LONGBLOB", "GEOMETRY":
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), value), '"')
	}
	return appendText(dst, value, sqlType)
}

// appendText writes what drivers hand over as text. Decimals keep their digits.
func appendText[T string | []byte](dst []byte, value T, sqlType string) []byte {
	switch sqlType {
	case "JSON", "JSONB", "NUMERIC", "DECIMAL", "UNSIGNED BIGINT", "INT2", "INT4", "INT8", "FLOAT4", "FLOAT8":
		if doc := rawjson.Trim([]byte(value)); rawjson.Valid(doc) {
			return append(dst, doc...)
		}
	case "BOOL":
		return strconv.AppendBool(dst, string(value) == "t")
	}
	if elementType, isArray := strings.CutPrefix(sqlType, "_"); isArray {
		return appendPostgresArray(dst, string(value), elementType)
	}
	return rawjson.AppendString(dst, value)
}

var postgresTypes = sync.Pool{New: func() any { return pgtype.NewMap() }}

func appendPostgresArray(dst []byte, text, elementType string) []byte {
	types := postgresTypes.Get().(*pgtype.Map)
	defer postgresTypes.Put(types)
	var array pgtype.Array[pgtype.Text]
	if types.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, []byte(text), &array) != nil {
		return rawjson.AppendString(dst, text)
	}
	return appendDimension(dst, array.Elements, array.Dims, elementType)
}

func appendDimension(dst []byte, elements []pgtype.Text, dimensions []pgtype.ArrayDimension, elementType string) []byte {
	dst = append(dst, '[')
	for at := 0; at < len(elements); at++ {
		dst = rawjson.AppendComma(dst)
		switch {
		case len(dimensions) > 1:
			width := len(elements) / int(dimensions[0].Length)
			dst = appendDimension(dst, elements[at:at+width], dimensions[1:], elementType)
			at += width - 1
		case elements[at].Valid:
			dst = appendText(dst, elements[at].String, elementType)
		default:
			dst = append(dst, rawjson.Null...)
		}
	}
	return append(dst, ']')
}
