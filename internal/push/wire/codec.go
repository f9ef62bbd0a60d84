// Package wire speaks Centrifugo's client protocol, in JSON and in protobuf.
package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"unicode/utf8"

	"github.com/centrifugal/protocol"
	"github.com/centrifugal/protocol/cfjson"
	"github.com/go-json-experiment/json/jsontext"
)

// The endpoint, and the subprotocols that choose a format.
const (
	Path             = "/connection/websocket"
	JSONProtocol     = "centrifuge-json"
	ProtobufProtocol = "centrifuge-protobuf"
)

// Format is one of the protocol's two encodings.
type Format uint8

// The formats.
const (
	JSON Format = iota
	Protobuf
	numFormats
)

func (f Format) String() string {
	if f == Protobuf {
		return "protobuf"
	}
	return "json"
}

// IsJSON reports whether data can be sent to a JSON client.
func IsJSON(data []byte) bool { return cfjson.Valid(data) && utf8.Valid(data) }

// MaxDepth bounds how deep a payload nests. JSON readers have limits of their own,
// and one message past them would make its channel's history unreadable.
const MaxDepth = 1000

// TooDeep reports whether data is JSON that nests deeper than MaxDepth.
func TooDeep(data []byte) bool {
	if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) <= MaxDepth {
		return false
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for decoder.StackDepth() <= MaxDepth {
		if _, err := decoder.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// Encode returns a reply as it stands in a frame. It returns nil for JSON if a
// payload in the reply is not JSON.
func (f Format) Encode(reply *protocol.Reply) []byte {
	if f == Protobuf {
		size := reply.SizeCF()
		out := binary.AppendUvarint(make([]byte, 0, size+binary.MaxVarintLen32), uint64(size))
		if _, err := reply.MarshalToSizedBufferCF(out[len(out) : len(out)+size]); err != nil {
			return nil
		}
		return out[:len(out)+size]
	}
	out, err := protocol.NewJSONReplyEncoder().Encode(reply)
	if err != nil || !utf8.Valid(out) {
		return nil
	}
	return out
}

// Commands yields the commands of one message, and stops after an error.
func (f Format) Commands(message []byte) iter.Seq2[*protocol.Command, error] {
	return func(yield func(*protocol.Command, error) bool) {
		var decoder protocol.CommandDecoder = protocol.NewJSONCommandDecoder(message)
		if f == Protobuf {
			decoder = protocol.NewProtobufCommandDecoder(message)
		}
		for {
			command, err := decoder.Decode()
			switch {
			case command == nil:
				// The last command comes with io.EOF, so io.EOF alone is a broken length.
				yield(nil, errors.Join(errMalformed, err))
				return
			case !yield(command, nil), errors.Is(err, io.EOF):
				return
			}
		}
	}
}

var errMalformed = errors.New("malformed command")
