package rawsocket

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func TestAWrappedConnKeepsItsBytesDeadlinesAndEnd(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	dialed, dialErr := net.Dial("tcp", listener.Addr().String())
	if dialErr != nil {
		t.Fatal(dialErr)
	}
	accepted, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	from, to := Wrap(dialed), Wrap(accepted)
	defer to.Close()

	_ = to.SetReadDeadline(time.Now().Add(time.Millisecond))
	if _, err := to.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("past the deadline: %v", err)
	}
	_ = to.SetReadDeadline(time.Time{})

	sent := bytes.Repeat([]byte("0123456789a"), 1<<20) // more than the socket takes at once
	written := make(chan error)
	go func() {
		_, short := from.Write(sent[:3])
		_, long := from.Write(sent[3:])
		written <- errors.Join(short, long, from.Close())
	}()
	got, err := io.ReadAll(to)
	if err = errors.Join(err, <-written); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes of %d, and %v", len(got), len(sent), err)
	}
	if _, err := from.Write(sent[:1]); !errors.Is(err, net.ErrClosed) {
		t.Errorf("after the close: %v", err)
	}
}
