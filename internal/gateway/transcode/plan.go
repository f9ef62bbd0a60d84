package transcode

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/weirproject/weir/internal/gateway/rawjson"
)

const wellKnownPackage = "google.protobuf"

// Message is how to write one type of message.
type Message struct {
	goType protoreflect.MessageType
	types  *dynamicpb.Types
	plain  bool     // it needs nothing that only protojson knows
	fields []*field // as declared
	limit  int
}

type field struct {
	number   protowire.Number
	kind     protoreflect.Kind
	wireType protowire.Type
	list     bool
	member   []byte // "name":
	zero     []byte // written when the field is absent; nil for nothing

	bit      uint64 // of the field among its message's
	excludes uint64 // itself, and the others of its oneof

	message *Message
	enum    protoreflect.EnumValueDescriptors
}

// NewMessage prepares for messages of one type. types resolves Any values.
//
// With default values written out, JSON can be hundreds of times the size of
// the wire form. So [Message.Append] gives up soon after limit bytes.
func NewMessage(descriptor protoreflect.MessageDescriptor, types *dynamicpb.Types, limit int) *Message {
	return planner{types, limit, map[protoreflect.FullName]*Message{}}.message(descriptor)
}

func (m *Message) field(number protowire.Number) *field {
	if at := int(number) - 1; at < len(m.fields) && m.fields[at].number == number {
		return m.fields[at]
	}
	for _, f := range m.fields {
		if f.number == number {
			return f
		}
	}
	return nil
}

type planner struct {
	types *dynamicpb.Types
	limit int
	known map[protoreflect.FullName]*Message // a message may contain itself
}

func (p planner) message(descriptor protoreflect.MessageDescriptor) *Message {
	if m := p.known[descriptor.FullName()]; m != nil {
		return m
	}
	m := &Message{goType: dynamicpb.NewMessageType(descriptor), types: p.types, plain: isPlain(descriptor), limit: p.limit}
	p.known[descriptor.FullName()] = m
	if compiled, err := protoregistry.GlobalTypes.FindMessageByName(descriptor.FullName()); err == nil && descriptor.FullName().Parent() == wellKnownPackage {
		m.goType = compiled // faster, and these never change
	}
	for i := 0; m.plain && i < descriptor.Fields().Len(); i++ {
		m.fields = append(m.fields, p.field(descriptor.Fields().Get(i)))
	}
	return m
}

func isPlain(descriptor protoreflect.MessageDescriptor) bool {
	fields := descriptor.Fields()
	for i := range fields.Len() {
		f := fields.Get(i)
		if f.IsMap() || f.Enum() != nil && f.Enum().FullName().Parent() == wellKnownPackage {
			return false
		}
	}
	return descriptor.Syntax() == protoreflect.Proto3 && descriptor.FullName().Parent() != wellKnownPackage && fields.Len() <= 64
}

func (p planner) field(descriptor protoreflect.FieldDescriptor) *field {
	f := &field{
		number: descriptor.Number(), kind: descriptor.Kind(), wireType: wireTypeOf(descriptor.Kind()), list: descriptor.IsList(),
		member: append(rawjson.AppendString(nil, descriptor.Name()), ':'), bit: 1 << descriptor.Index(),
	}
	f.excludes = f.bit
	for i, oneof := 0, descriptor.ContainingOneof(); oneof != nil && i < oneof.Fields().Len(); i++ {
		f.excludes |= 1 << oneof.Fields().Get(i).Index()
	}
	if descriptor.Message() != nil {
		f.message = p.message(descriptor.Message())
	}
	if descriptor.Enum() != nil {
		f.enum = descriptor.Enum().Values()
	}
	switch {
	case f.list:
		f.zero = []byte("[]")
	case descriptor.HasPresence():
	case f.wireType == protowire.BytesType:
		f.zero = []byte(`""`)
	default:
		f.zero = f.appendNumber(nil, 0)
	}
	return f
}

func wireTypeOf(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	}
	return protowire.VarintType
}
