package socket

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/gobwas/ws"
)

const fuzzLimit = 300

// readInPieces describes what a reader makes of a stream that comes size bytes at a time.
func readInPieces(t *testing.T, stream []byte, size int) (events []string) {
	var r frameReader
	for piece := range slices.Chunk(bytes.Clone(stream), size) {
		why := r.feed(piece, fuzzLimit, func(op ws.OpCode, payload []byte) bool {
			if len(payload) > fuzzLimit || op == ws.OpText && !utf8.Valid(payload) {
				t.Fatalf("let through %x %q", op, payload)
			}
			if op == ws.OpClose {
				answerToClose(payload).frame()
			}
			events = append(events, fmt.Sprintf("%x %q", op, payload))
			return true
		})
		if why != nil {
			return append(events, fmt.Sprint(*why))
		}
		if held := len(r.partial) + len(r.fragments); held > fuzzLimit+ws.MaxHeaderSize+ws.MaxControlFramePayloadSize {
			t.Fatalf("holds %d bytes", held)
		}
	}
	return events
}

func FuzzFramesReadTheSameHoweverSplit(f *testing.F) {
	var stream []byte
	for _, frame := range []ws.Frame{
		ws.NewTextFrame([]byte(`{"id":1}`)), ws.NewFrame(ws.OpText, false, []byte("\xc3")), ws.NewPingFrame([]byte("?")),
		ws.NewFrame(ws.OpContinuation, true, []byte("\xa9")), ws.NewBinaryFrame(make([]byte, 200)),
		ws.NewCloseFrame([]byte("\x03\xe8bye")), ws.NewBinaryFrame(make([]byte, fuzzLimit+1)),
	} {
		stream = append(stream, ws.MustCompileFrame(ws.MaskFrameWith(frame, [4]byte{1, 2, 3, 4}))...)
		for _, size := range []uint8{0, 2, 6} {
			f.Add(bytes.Clone(stream), size)
		}
	}
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		whole, split := readInPieces(t, stream, len(stream)+1), readInPieces(t, stream, int(size)+1)
		if !slices.Equal(whole, split) {
			t.Fatalf("whole: %q\nsplit: %q", whole, split)
		}
	})
}
