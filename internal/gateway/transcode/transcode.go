// Package transcode writes a protobuf message as JSON straight from its wire
// form. Decoding into a dynamic message first costs several times as much.
//
// The result is protojson's, with the .proto file's field names and with default
// values. Whatever is unusual is left to protojson, one message at a time.
package transcode

import (
	"encoding/base64"
	"math"
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weirproject/weir/internal/gateway/rawjson"
)

// maxDepth bounds how often a byte is read again by the slow way.
const maxDepth = 32

// Append appends a message's JSON. A result longer than the limit may be incomplete.
func (m *Message) Append(dst, wire []byte) ([]byte, error) { return m.append(dst, wire, 0) }

func (m *Message) append(dst, wire []byte, depth int) ([]byte, error) {
	if m.plain && depth < maxDepth {
		if out := m.appendPlain(dst, wire, depth); out != nil {
			return out, nil
		}
	}
	decoded := m.goType.New().Interface()
	if err := (proto.UnmarshalOptions{Resolver: m.types}).Unmarshal(wire, decoded); err != nil {
		return nil, err
	}
	return protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true, Resolver: m.types}.MarshalAppend(dst, decoded)
}

// appendPlain returns nil unless the message is encoded as encoders do it: each
// field once, and a list's elements together.
func (m *Message) appendPlain(dst, wire []byte, depth int) []byte {
	dst = append(dst, '{')
	var seen, excluded uint64
	var openList *field
	for len(wire) > 0 && len(dst) <= m.limit {
		number, wireType, tagSize := protowire.ConsumeTag(wire)
		if tagSize < 0 || number > protowire.MaxValidNumber {
			return nil
		}
		size := protowire.ConsumeFieldValue(number, wireType, wire[tagSize:])
		if size < 0 {
			return nil
		}
		value, f := wire[tagSize:tagSize+size], m.field(number)
		if wire = wire[tagSize+size:]; f == nil {
			continue // newer than the schema
		}
		if f != openList {
			if excluded&f.bit != 0 {
				return nil
			}
			seen, excluded = seen|f.bit, excluded|f.excludes
			dst = append(rawjson.AppendComma(closeList(dst, openList)), f.member...)
			if openList = nil; f.list {
				dst, openList = append(dst, '['), f
			}
		}
		if dst = f.appendValues(dst, value, wireType, depth); dst == nil {
			return nil
		}
	}
	dst = closeList(dst, openList)
	for _, f := range m.fields {
		if seen&f.bit == 0 && f.zero != nil {
			dst = append(append(rawjson.AppendComma(dst), f.member...), f.zero...)
		}
	}
	return append(dst, '}')
}

func closeList(dst []byte, list *field) []byte {
	if list == nil {
		return dst
	}
	return append(dst, ']')
}

// appendValues appends one value, or those of a packed list.
func (f *field) appendValues(dst, wire []byte, wireType protowire.Type, depth int) []byte {
	switch {
	case wireType == f.wireType:
	case wireType == protowire.BytesType && f.list:
		wire, _ = protowire.ConsumeBytes(wire)
	default:
		return nil
	}
	for len(wire) > 0 && dst != nil {
		size := protowire.ConsumeFieldValue(f.number, f.wireType, wire)
		if size < 0 {
			return nil
		}
		if f.list {
			dst = rawjson.AppendComma(dst)
		}
		dst, wire = f.appendValue(dst, wire[:size], depth), wire[size:]
	}
	return dst
}

func (f *field) appendValue(dst, wire []byte, depth int) []byte {
	var bits uint64
	switch f.wireType {
	case protowire.VarintType:
		bits, _ = protowire.ConsumeVarint(wire)
	case protowire.Fixed64Type:
		bits, _ = protowire.ConsumeFixed64(wire)
	case protowire.Fixed32Type:
		low, _ := protowire.ConsumeFixed32(wire)
		bits = uint64(low)
	default:
		content, _ := protowire.ConsumeBytes(wire)
		return f.appendContent(dst, content, depth)
	}
	return f.appendNumber(dst, bits)
}

func (f *field) appendContent(dst, content []byte, depth int) []byte {
	switch {
	case f.kind == protoreflect.MessageKind:
		dst, err := f.message.append(dst, content, depth+1)
		if err != nil {
			return nil
		}
		return dst
	case f.kind == protoreflect.BytesKind:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), content), '"')
	case !utf8.Valid(content):
		return nil
	}
	return rawjson.AppendString(dst, content)
}

func (f *field) appendNumber(dst []byte, bits uint64) []byte {
	switch f.kind {
	case protoreflect.BoolKind:
		return strconv.AppendBool(dst, bits != 0)
	case protoreflect.EnumKind:
		if value := f.enum.ByNumber(protoreflect.EnumNumber(bits)); value != nil {
			return rawjson.AppendString(dst, value.Name())
		}
	case protoreflect.Sint32Kind:
		bits = uint64(protowire.DecodeZigZag(bits & math.MaxUint32))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return strconv.AppendUint(dst, bits&math.MaxUint32, 10)
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		return append(strconv.AppendInt(append(dst, '"'), int64(bits), 10), '"')
	case protoreflect.Sint64Kind:
		return append(strconv.AppendInt(append(dst, '"'), protowire.DecodeZigZag(bits), 10), '"')
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return append(strconv.AppendUint(append(dst, '"'), bits, 10), '"')
	case protoreflect.FloatKind:
		return rawjson.AppendFloat(dst, float64(math.Float32frombits(uint32(bits))), 32)
	case protoreflect.DoubleKind:
		return rawjson.AppendFloat(dst, math.Float64frombits(bits), 64)
	}
	return strconv.AppendInt(dst, int64(int32(bits)), 10)
}
