package transcode

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	_ "google.golang.org/protobuf/types/known/timestamppb"
)

const limit = 1 << 20

// everything plans a message with each type of field: alone, as a list and in a oneof.
func everything(t testing.TB) *Message {
	var fields []string
	for _, shape := range []string{"label: LABEL_OPTIONAL", "label: LABEL_REPEATED", "label: LABEL_OPTIONAL oneof_index: 0"} {
		for kind := range strings.SplitSeq(`DOUBLE,FLOAT,INT64,UINT64,INT32,FIXED64,FIXED32,BOOL,STRING,BYTES,UINT32,SFIXED32,SFIXED64,SINT32,SINT64,`+
			`ENUM type_name: ".Color",MESSAGE type_name: ".All",MESSAGE type_name: ".google.protobuf.Timestamp"`, ",") {
			fields = append(fields, fmt.Sprintf(`field {name: "f_%d" number: %[1]d type: TYPE_%s %s}`, len(fields)+1, kind, shape))
		}
	}
	var described descriptorpb.FileDescriptorProto
	if err := prototext.Unmarshal([]byte(`name: "all.proto" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
		enum_type {name: "Color" value {name: "NONE" number: 0} value {name: "RED" number: 1}}
		message_type {name: "All" oneof_decl {name: "one"} `+strings.Join(fields, " ")+`}`), &described); err != nil {
		t.Fatal(err)
	}
	file, err := protodesc.NewFile(&described, protoregistry.GlobalFiles)
	if err != nil {
		t.Fatal(err)
	}
	return NewMessage(file.Messages().Get(0), dynamicpb.NewTypes(protoregistry.GlobalFiles), limit)
}

func randomValue(r *rand.Rand, wire []byte, f *field) []byte {
	edges := []uint64{0, 1, 7, 1 << 31, 1 << 63, math.MaxUint64, math.Float64bits(math.Inf(-1)), uint64(math.Float32bits(float32(math.Inf(1)))), r.Uint64()}
	bits := edges[r.IntN(len(edges))]
	switch {
	case f.wireType == protowire.VarintType:
		return protowire.AppendVarint(wire, bits)
	case f.wireType == protowire.Fixed32Type:
		return protowire.AppendFixed32(wire, uint32(bits))
	case f.wireType == protowire.Fixed64Type:
		return protowire.AppendFixed64(wire, bits)
	case f.message != nil && f.message.plain:
		return protowire.AppendBytes(wire, randomMessage(r, f.message))
	}
	return protowire.AppendString(wire, []string{"", "\x08\x05", "a\"ü\n", "\xff"}[r.IntN(4)])
}

// randomMessage also repeats fields, packs lists, and breaks a byte now and then.
func randomMessage(r *rand.Rand, m *Message) (wire []byte) {
	for range r.IntN(6) {
		f := m.fields[r.IntN(len(m.fields))]
		for range 1 + r.IntN(8)/6 {
			if f.list && f.wireType != protowire.BytesType && r.IntN(2) == 0 {
				wire = protowire.AppendBytes(protowire.AppendTag(wire, f.number, protowire.BytesType), randomValue(r, randomValue(r, nil, f), f))
			} else {
				wire = randomValue(r, protowire.AppendTag(wire, f.number, f.wireType), f)
			}
		}
	}
	if len(wire) > 0 && r.IntN(5) == 0 {
		wire[r.IntN(len(wire))] = byte(r.Uint32())
	}
	return wire
}

func wantProtojsons(t *testing.T, fast *Message, wire []byte) {
	t.Helper()
	decode := func(doc []byte, err error) (value any) {
		if err != nil {
			return "an error"
		}
		if err := json.Unmarshal(doc, &value); err != nil {
			t.Fatalf("%s: %v", doc, err)
		}
		return value
	}
	slow := &Message{goType: fast.goType, types: fast.types}
	if got, want := decode(fast.Append(nil, wire)), decode(slow.Append(nil, wire)); !reflect.DeepEqual(got, want) {
		t.Fatalf("for %q\n got %v\nwant %v", wire, got, want)
	}
}

func TestTheResultIsProtojsons(t *testing.T) {
	m, r, direct := everything(t), rand.New(rand.NewPCG(1, 2)), 0
	for range 3000 {
		wire := randomMessage(r, m)
		if wantProtojsons(t, m, wire); m.appendPlain(nil, wire, 0) != nil {
			direct++
		}
	}
	if direct < 1000 {
		t.Errorf("only %d messages took the direct way", direct)
	}
}

func FuzzTheResultIsProtojsons(f *testing.F) {
	m, r := everything(f), rand.New(rand.NewPCG(3, 4))
	for range 20 {
		f.Add(randomMessage(r, m))
	}
	f.Fuzz(func(t *testing.T, wire []byte) { wantProtojsons(t, m, wire[:min(len(wire), 2000)]) })
}

func TestEmptyMessagesCannotSwellFarPastTheLimit(t *testing.T) {
	const listOfMessages = 35
	empty := protowire.AppendBytes(protowire.AppendTag(nil, listOfMessages, protowire.BytesType), nil)
	if doc, err := everything(t).Append(nil, bytes.Repeat(empty, 100_000)); err != nil || len(doc) <= limit || len(doc) > 2*limit {
		t.Errorf("%d bytes, %v", len(doc), err)
	}
}
