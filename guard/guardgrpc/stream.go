package guardgrpc

import (
	"context"
	"io"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/weirproject/weir/guard"
)

// clientStream holds a permit, which is paused unless it is the server's turn.
type clientStream struct {
	grpc.ClientStream
	permit   *guard.Permit
	oneReply bool

	ending sync.Once
	err    error // written in ending

	mu                 sync.Mutex
	unwatch            func() bool
	sending, receiving int
	sentAll            bool
	unanswered         bool // a message went out after the last one came in
	paused             bool
}

func (s *clientStream) begin(permit *guard.Permit) {
	s.permit = permit
	ctx := permit.Context()
	s.change(func() {
		s.unwatch = context.AfterFunc(ctx, func() { _ = s.end(ctx.Err()) }) // RecvMsg returns it
	})
}

// change applies a change of state, and pauses or resumes to match. A server
// that has not been asked anything is not late.
func (s *clientStream) change(apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apply()
	ours := s.sending == 0 && (s.receiving == 0 || !s.sentAll && !s.unanswered)
	switch {
	case ours == s.paused:
	case ours:
		s.permit.Pause()
	default:
		s.permit.Resume()
	}
	s.paused = ours
}

// end releases the permit, and returns the error that the stream ended with.
func (s *clientStream) end(err error) error {
	s.ending.Do(func() {
		s.mu.Lock()
		s.unwatch()
		s.mu.Unlock()
		s.err = withStatus(s.permit.Release(verdictOf(err, true)))
	})
	if s.err == nil {
		return err
	}
	return s.err
}

func (s *clientStream) SendMsg(message any) error {
	s.change(func() { s.sending++ })
	defer s.change(func() { s.sending, s.unanswered = s.sending-1, true })
	err := s.ClientStream.SendMsg(message)
	if err == nil || err == io.EOF { //nolint:errorlint // gRPC returns it bare; RecvMsg then has the status
		return err
	}
	return s.end(err)
}

func (s *clientStream) CloseSend() error {
	s.change(func() { s.sentAll = true })
	return s.ClientStream.CloseSend()
}

func (s *clientStream) Header() (metadata.MD, error) {
	s.change(func() { s.receiving++ })
	defer s.change(func() { s.receiving-- })
	return s.ClientStream.Header()
}

func (s *clientStream) RecvMsg(message any) error {
	s.change(func() { s.receiving++ })
	defer s.change(func() { s.receiving, s.unanswered = s.receiving-1, false })
	err := s.ClientStream.RecvMsg(message)
	if err != nil && err != io.EOF { //nolint:errorlint // gRPC returns it bare
		return s.end(err)
	}
	if err != nil || s.oneReply {
		_ = s.end(nil) // the server finished, whatever came after
	}
	return err
}
