package call

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/weirproject/weir/internal/gateway/rawjson"
)

var errNotRESP = errors.New("the reply is not RESP")

// respReader writes a Redis reply as JSON. go-redis has bounded its depth.
type respReader struct {
	rest     []byte
	holdJSON bool // the strings stored are JSON documents
}

// next returns a value's type, and a scalar's text or an aggregate's count. A
// null of RESP2 has the type that RESP3 gives it, and so has a verbatim string.
func (r *respReader) next() (kind byte, text []byte, count int, err error) {
	line, rest, found := bytes.Cut(r.rest, []byte("\r\n"))
	if r.rest = rest; !found || len(line) == 0 {
		return 0, nil, 0, errNotRESP
	}
	switch kind, text = line[0], line[1:]; kind {
	case '$', '=', '!', '*', '~', '%':
	default:
		return kind, text, 0, nil
	}
	switch count, err = strconv.Atoi(string(text)); {
	case count == -1:
		return '_', nil, 0, nil
	case err != nil || count < 0:
		return 0, nil, 0, errNotRESP
	case kind == '*' || kind == '~' || kind == '%':
		return kind, nil, count, nil
	case count > len(rest)-2:
		return 0, nil, 0, errNotRESP
	}
	if text, r.rest = rest[:count], rest[count+2:]; kind == '=' {
		_, text, _ = bytes.Cut(text, []byte(":"))
		kind = '$'
	}
	return kind, text, 0, nil
}

func (r *respReader) appendValue(dst []byte) ([]byte, error) {
	kind, text, count, err := r.next()
	if err != nil {
		return nil, err
	}
	switch kind {
	case '_':
		return append(dst, rawjson.Null...), nil
	case '#':
		return strconv.AppendBool(dst, string(text) == "t"), nil
	case '+':
		return rawjson.AppendString(dst, text), nil
	case '$':
		if !r.holdJSON {
			return rawjson.AppendString(dst, text), nil
		}
		fallthrough
	case ':', '(':
		if text = rawjson.Trim(text); !rawjson.Valid(text) {
			return nil, errNotJSON
		}
		return append(dst, text...), nil
	case ',':
		value, err := strconv.ParseFloat(string(text), 64)
		if err != nil {
			value = math.NaN() // which servers spell in several ways
		}
		return rawjson.AppendFloat(dst, value, 64), nil
	case '*', '~':
		return r.appendList(dst, count)
	case '%':
		return r.appendMap(dst, count)
	case '-', '!':
		return nil, fmt.Errorf("the reply holds the error %.200q", text)
	}
	return nil, errNotRESP
}

func (r *respReader) appendList(dst []byte, count int) (_ []byte, err error) {
	dst = append(dst, '[')
	for range count {
		if dst, err = r.appendValue(rawjson.AppendComma(dst)); err != nil {
			return nil, err
		}
	}
	return append(dst, ']'), nil
}

func (r *respReader) appendMap(dst []byte, count int) ([]byte, error) {
	dst = append(dst, '{')
	for range count {
		_, name, _, err := r.next()
		if err != nil || name == nil {
			return nil, errors.New("the reply has a map whose names are not text")
		}
		dst = append(rawjson.AppendString(rawjson.AppendComma(dst), name), ':')
		if dst, err = r.appendValue(dst); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}
