package linkcsv

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
)

// maxRowBytes limits a row, and so how far an unclosed quote is followed.
const maxRowBytes = 64 << 10

var (
	errUnclosedQuote = errors.New("a quoted cell is not closed where the cell ends")
	errRowTooLong    = fmt.Errorf("the row is longer than %d bytes", maxRowBytes)
)

// records splits text into rows of cells. Unlike encoding/csv it goes on from
// the next line after a broken quote, which would otherwise swallow the good
// rows below it, and it bounds a row.
type records struct {
	text  *bufio.Reader
	line  int // where the next row starts
	cells []string
	err   error // what ended the text; bufio reports it only once
}

func newRecords(text io.Reader) *records {
	return &records{text: bufio.NewReaderSize(text, 8*maxRowBytes), line: 1}
}

// window returns the text ahead, and whether the file ends with it.
func (r *records) window() (text []byte, last bool, err error) {
	if r.err == nil {
		text, r.err = r.text.Peek(maxRowBytes)
	} else {
		text, _ = r.text.Peek(r.text.Buffered())
	}
	if r.err != nil && (!errors.Is(r.err, io.EOF) || len(text) == 0) {
		return nil, true, r.err
	}
	return text, r.err != nil, nil
}

// next returns the next row's cells, which last until the next call. A fault
// in the row alone is a [*RowError].
func (r *records) next(separator byte) ([]string, error) {
	text, last, err := r.window()
	if err != nil {
		return nil, err
	}
	var length int
	r.cells, length, err = splitRow(r.cells[:0], text, separator, last)
	if err != nil {
		fault := &RowError{Line: r.line, Reason: err.Error()}
		if err := r.skipLine(); err != nil {
			return nil, err
		}
		return nil, fault
	}
	r.line += max(1, bytes.Count(text[:length], []byte{'\n'}))
	_, _ = r.text.Discard(length) // it is buffered
	return r.cells, nil
}

func (r *records) skipLine() error {
	r.line++
	for {
		text, last, err := r.window()
		if err != nil {
			return err
		}
		if end := bytes.IndexAny(text, "\r\n"); end >= 0 {
			_, _ = r.text.Discard(afterLineEnd(text, end))
			return nil
		}
		_, _ = r.text.Discard(len(text))
		if last {
			return nil
		}
	}
}

// splitRow appends the trimmed cells of the row that starts text, and returns
// the row's length. A quote inside an unquoted cell is an ordinary character.
func splitRow(cells []string, text []byte, separator byte, last bool) ([]string, int, error) {
	for at := 0; ; at++ {
		at = skipSpaces(text, at)
		start := at
		if at < len(text) && text[at] == '"' {
			closing := closingQuote(text, at+1)
			if closing < 0 {
				return cells, 0, errUnclosedQuote
			}
			cells = append(cells, strings.TrimSpace(strings.ReplaceAll(string(text[start+1:closing]), `""`, `"`)))
			at = skipSpaces(text, closing+1)
		} else {
			for at < len(text) && text[at] != separator && text[at] != '\n' && text[at] != '\r' {
				at++
			}
			cells = append(cells, string(bytes.TrimSpace(text[start:at])))
		}
		switch {
		case at == len(text) && last:
			return cells, at, nil
		case at == len(text):
			return cells, 0, errRowTooLong
		case text[at] == '\n' || text[at] == '\r':
			return cells, afterLineEnd(text, at), nil
		case text[at] != separator:
			return cells, 0, errUnclosedQuote
		}
	}
}

func closingQuote(text []byte, at int) int {
	for {
		i := bytes.IndexByte(text[at:], '"')
		if i < 0 {
			return -1
		}
		if at += i; at+1 == len(text) || text[at+1] != '"' {
			return at
		}
		at += 2
	}
}

func skipSpaces(text []byte, at int) int {
	for at < len(text) && text[at] == ' ' {
		at++
	}
	return at
}

func afterLineEnd(text []byte, at int) int {
	if bytes.HasPrefix(text[at:], []byte("\r\n")) {
		return at + 2
	}
	return at + 1
}
