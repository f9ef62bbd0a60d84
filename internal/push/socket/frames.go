package socket

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/gobwas/ws"
)

// frameReader turns a client's bytes, however they are split, into control
// frames and whole messages, as RFC 6455 has it.
type frameReader struct {
	partial   []byte    // the start of a frame, or of the HTTP request
	fragments []byte    // the message so far
	op        ws.OpCode // of that message; ws.OpContinuation when there is none
}

func (r *frameReader) idle() bool { return len(r.partial) == 0 && r.op == ws.OpContinuation }

// feed unmasks data in place and calls arrived for each frame, until that returns
// false. A fragment that does not end its message comes as ws.OpContinuation with
// no payload. A payload is valid only during the call. The result, unless nil, is
// the client's fault.
func (r *frameReader) feed(data []byte, limit int, arrived func(ws.OpCode, []byte) bool) *Reason {
	resumed := len(r.partial) > 0
	if resumed {
		r.partial = append(r.partial, data...)
		data = r.partial
	}
	rest := data
	for len(rest) > 0 {
		header, size, why := r.header(rest, limit)
		if why != nil {
			return why
		}
		if size == 0 || len(rest)-size < int(header.Length) {
			break
		}
		payload := rest[size : size+int(header.Length)]
		rest = rest[size+len(payload):]
		ws.Cipher(payload, header.Mask, 0)
		op := header.OpCode
		if !op.IsControl() {
			op, payload = r.assemble(header, payload)
		}
		if op == ws.OpText && !utf8.Valid(payload) {
			return &notUTF8
		}
		if !arrived(op, payload) {
			return nil
		}
	}
	switch {
	case len(rest) == 0:
		r.partial = nil
	case !resumed || len(rest) < len(data):
		r.partial = bytes.Clone(rest)
	}
	return nil
}

// header returns the header at the start of data and its size, which is zero if
// it is not all there. A frame is judged by its header, before its payload is kept.
func (r *frameReader) header(data []byte, limit int) (ws.Header, int, *Reason) {
	source := bytes.NewReader(data)
	header, err := ws.ReadHeader(source)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return header, 0, nil
	}
	if err == nil {
		state := ws.StateServerSide
		if r.op != ws.OpContinuation {
			state = state.Set(ws.StateFragmented)
		}
		err = ws.CheckHeader(header, state)
	}
	if err != nil {
		return header, 0, &Reason{uint16(ws.StatusProtocolError), err.Error()}
	}
	if !header.OpCode.IsControl() && header.Length > int64(limit-len(r.fragments)) {
		return header, 0, &tooBig
	}
	return header, len(data) - source.Len(), nil
}

func (r *frameReader) assemble(header ws.Header, payload []byte) (ws.OpCode, []byte) {
	if r.op == ws.OpContinuation {
		if header.Fin {
			return header.OpCode, payload
		}
		r.op = header.OpCode
	}
	r.fragments = append(r.fragments, payload...)
	if !header.Fin {
		return ws.OpContinuation, nil
	}
	op, message := r.op, r.fragments
	r.op, r.fragments = ws.OpContinuation, nil
	return op, message
}

// answerToClose echoes the code of a valid close frame.
func answerToClose(payload []byte) Reason {
	if len(payload) == 0 {
		return Reason{Code: uint16(ws.StatusNoStatusRcvd)}
	}
	code, text := ws.ParseCloseFrameData(payload)
	switch err := ws.CheckCloseFrameData(code, text); {
	case errors.Is(err, ws.ErrProtocolInvalidUTF8):
		return notUTF8
	case err != nil || code >= 5000:
		return Reason{uint16(ws.StatusProtocolError), "invalid close code"}
	}
	return Reason{Code: uint16(code)}
}
