package call

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/guard/guardsql"
	"github.com/weirproject/weir/internal/gateway/rawjson"
	"github.com/weirproject/weir/internal/gateway/ref"
	"github.com/weirproject/weir/internal/setting"
	"github.com/weirproject/weir/internal/source"
)

var errNoRow = &Refusal{Status: http.StatusNotFound, Err: guard.Decline(sql.ErrNoRows)}

type sqlCall struct {
	statement
	verb string // one, many or exec
	kind source.Kind
	args []*ref.JSON
}

func compileSQL(c *Config, verb string, site Site) Call {
	call := &sqlCall{verb: verb, kind: site.Source.Kind()}
	var err error
	call.statement, err = parseStatement(c.texts()[verb], call.kind, len(c.Args))
	site.check(err, verb)
	for i := range c.Args {
		call.args = append(call.args, site.json(&c.Args[i], "args", strconv.Itoa(i)))
	}
	return call
}

func (c *sqlCall) Writes() bool { return c.verb == "exec" }

func (c *sqlCall) Resolve(s *ref.Scope) (Request, error) {
	args := make([]any, len(c.order))
	for i, arg := range c.order {
		value, err := c.args[arg].Append(make([]byte, 0, 32), s)
		if err != nil {
			return Request{}, err
		}
		args[i] = c.bind(value)
	}
	return Request{Args: args}, nil
}

// bind passes values as text, which the server reads as the column's type. A
// number keeps its digits that way, and MySQL cannot find 0 equal to any string.
func (c *sqlCall) bind(value []byte) any {
	text := string(value)
	switch {
	case text == "null":
		return nil
	case value[0] == '"':
		return string(rawjson.Unquote(value))
	case c.kind == source.Postgres && value[0] == '[':
		return newPostgresList(value)
	case c.kind != source.Postgres && text == "true":
		return c.bind([]byte("1"))
	case c.kind != source.Postgres && text == "false":
		return c.bind([]byte("0"))
	case c.kind == source.SQLite: // it converts only for a column, not in an expression
		if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
			return whole
		}
		if fraction, err := strconv.ParseFloat(text, 64); err == nil && strings.ContainsAny(text, ".eE") {
			return fraction
		}
	}
	return text
}

func (c *sqlCall) Do(ctx context.Context, to *source.Source, request Request, dst []byte) (out []byte, err error) {
	limit := to.Config.MaxBody
	if c.Writes() {
		err = to.SQL.Write(ctx, func(ctx context.Context, tx *sql.Tx) (err error) {
			out, err = c.exec(ctx, tx, request.Args, dst, limit)
			return err
		})
	} else {
		var rows *sql.Rows
		if rows, err = to.SQL.Read(ctx, c.text, request.Args); err == nil {
			out, err = appendRows(dst, rows, c.verb == "many", limit)
		}
	}
	switch {
	case err == nil:
		return out, nil
	case errors.Is(err, guardsql.ErrConflict), guardsql.IsConstraint(err):
		return nil, &Refusal{Status: http.StatusConflict, Err: err}
	case guardsql.IsBadData(err) && len(request.Args) > 0:
		return nil, errors.Join(guardhttp.NewProblem(guard.Invalid, "a value has the wrong type or size"), err)
	}
	return nil, err
}

// exec answers with the first row of RETURNING, or else with counts.
func (c *sqlCall) exec(ctx context.Context, tx *sql.Tx, args []any, dst []byte, limit setting.Size) ([]byte, error) {
	if c.returning {
		rows, err := tx.QueryContext(ctx, c.text, args...)
		if err != nil {
			return nil, err
		}
		if dst, err = appendRows(dst, rows, false, limit); errors.Is(err, errNoRow) {
			return nil, guard.Decline(guardsql.ErrConflict)
		}
		return dst, err
	}
	result, err := tx.ExecContext(ctx, c.text, args...)
	if err != nil {
		return nil, err
	}
	changed, err := result.RowsAffected()
	if err == nil && changed == 0 {
		return nil, guard.Decline(guardsql.ErrConflict)
	}
	dst = strconv.AppendInt(append(dst, `{"rows_affected":`...), changed, 10)
	// SQLite would repeat the id of the connection's last insert, whoever made it.
	if id, err := result.LastInsertId(); err == nil && id != 0 && c.kind == source.MySQL {
		dst = strconv.AppendUint(append(dst, `,"last_insert_id":`...), uint64(id), 10)
	}
	return append(dst, '}'), err
}

// appendRows appends all rows as an array, or the first as an object, and
// closes rows. A failure midway is an error, never a shorter answer.
func appendRows(dst []byte, rows *sql.Rows, all bool, limit setting.Size) ([]byte, error) {
	defer rows.Close()
	w, err := newRowWriter(rows, dst, limit)
	if err != nil {
		return nil, err
	}
	if all {
		w.out = append(w.out, '[')
	}
	for rows.Next() {
		if all {
			w.out = rawjson.AppendComma(w.out)
		}
		if err := w.appendRow(rows); err != nil {
			return nil, err
		}
		if !all {
			return w.out, rows.Close()
		}
	}
	if err := rows.Err(); err != nil {
		return nil, err
	}
	if !all {
		return nil, errNoRow
	}
	return append(w.out, ']'), nil
}
