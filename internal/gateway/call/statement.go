package call

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/weirproject/weir/internal/gateway/ref"
	"github.com/weirproject/weir/internal/source"
)

// The tokens that matter in a statement: text in which the rest mean nothing,
// placeholders, a second statement, and the word that makes a write give rows.
const (
	sqlComment = `--[^\n]*|/\*(?s:.*?)\*/`
	sqlMarks   = `|` + sqlComment + `|\B\$\d+|\?|;(?:\s|` + sqlComment + `)+$|;|(?i:\breturning\b)`
)

var (
	standardTokens = regexp.MustCompile(`\b[eE]'(?:[^'\\]|\\.)*'|'[^']*'|"[^"]*"|\$\$(?s:.*?)\$\$` + sqlMarks)
	mysqlTokens    = regexp.MustCompile(`'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|` + "`[^`]*`" + `|#[^\n]*` + sqlMarks)
)

// statement is SQL text as its database takes it.
type statement struct {
	text      string
	order     []int // the argument for each parameter
	returning bool
}

// parseStatement checks text against its number of arguments. $1 and $2 work
// on every database; ? works where the database knows it.
func parseStatement(text string, kind source.Kind, args int) (statement, error) {
	if ref.Mentions(text) {
		return statement{}, errors.New("SQL takes bound parameters only: write $1 here and put the reference in args")
	}
	tokens := standardTokens
	if kind == source.MySQL {
		tokens = mysqlTokens
	}
	var s statement
	var err error
	wanted, questionMarks := 0, 0
	s.text = tokens.ReplaceAllStringFunc(text+"\n", func(token string) string {
		switch n, notNumber := strconv.Atoi(token[1:]); {
		case token == "?" && kind != source.Postgres: // there it is an operator
			s.order = append(s.order, questionMarks)
			questionMarks++
		case token[0] == '$' && notNumber == nil:
			s.order, wanted = append(s.order, n-1), max(wanted, n)
			if n == 0 {
				err = errors.New("parameters start at $1")
			} else if kind != source.Postgres {
				return "?"
			}
		case token == ";": // a last one takes the newline with it
			err = errors.New("must be one statement")
		case strings.EqualFold(token, "returning"):
			s.returning = true
		}
		return token
	})
	switch {
	case err != nil:
		return s, err
	case wanted > 0 && questionMarks > 0:
		return s, errors.New("mixes $1 and ? as placeholders")
	case wanted+questionMarks != args:
		return s, fmt.Errorf("has %d parameters ($1, $2, ...), but args has %d", wanted+questionMarks, args)
	case kind == source.Postgres:
		s.order = make([]int, args)
		for i := range s.order {
			s.order[i] = i
		}
	}
	return s, nil
}
