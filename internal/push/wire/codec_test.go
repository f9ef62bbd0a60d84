package wire

import (
	"bytes"
	"testing"
	"time"

	"github.com/centrifugal/protocol"
)

func FuzzCommandsSurviveARoundTrip(f *testing.F) {
	for _, seed := range []string{
		`{"id":1,"connect":{"token":"t","subs":{"a":{"recover":true,"offset":3},"b":null}}}` + "\n" + `{"id":2,"subscribe":{"channel":"a"}}`,
		`{"id":3,"publish":{"channel":"a","data":{"a":[1,"\n"]}}}`, `{}`, "", "\n", `{"id":`,
		`{"subscribe":{"tf":{"nodes":[{"nodes":[{}]}]}}}`,
	} {
		f.Add([]byte(seed), false)
	}
	for _, seed := range []string{"\x00", "\x07\x08\x01\x2a\x03\x0a\x01a\x00", "\x05\x08", "\xff"} {
		f.Add([]byte(seed), true)
	}
	f.Fuzz(func(t *testing.T, message []byte, binary bool) {
		format, yielded := JSON, 0
		if binary {
			format = Protobuf
		}
		for command, err := range format.Commands(message) {
			if yielded++; yielded > len(message)+1 || (command == nil) == (err == nil) {
				t.Fatalf("step %d gave %v and %v", yielded, command, err)
			}
			if err != nil {
				continue
			}
			encoded, err := protocol.NewProtobufCommandEncoder().Encode(command)
			if err != nil {
				t.Fatal(err)
			}
			for again, err := range Protobuf.Commands(encoded) {
				if again.GetId() != command.Id || again.GetSubscribe().GetChannel() != command.Subscribe.GetChannel() {
					t.Fatalf("%v came back as %v, %v", command, again, err)
				}
			}
		}
		if yielded == 0 {
			t.Fatal("neither a command nor an error")
		}
	})
}

func FuzzAPublicationStaysOneMessage(f *testing.F) {
	for _, seed := range []string{"{\n\"a\": 1}\r\n", `"x"`, "1\n2", `1}},{"id":1`, "\"\xff\"", "\n"} {
		f.Add([]byte(seed), "a\n\"b")
	}
	f.Fuzz(func(t *testing.T, data []byte, text string) {
		push := &protocol.Push{Channel: text, Pub: &protocol.Publication{Data: data, Tags: map[string]string{text: text}}}
		encoded := JSON.Encode(&protocol.Reply{Push: push})
		if encoded == nil && IsJSON(data) || Protobuf.Push(push, time.Time{}) == nil {
			t.Fatal("it could not be encoded")
		}
		if encoded != nil && (bytes.ContainsRune(encoded, '\n') || !IsJSON(encoded)) {
			t.Fatalf("encoded as %q", encoded)
		}
	})
}
