package push

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"

	"github.com/centrifugal/protocol"
	"github.com/go-json-experiment/json"
	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
	"golang.org/x/sys/unix"
)

const floor = "write loop"

// writeLoop is the least that a server could do: no tokens, queues, heartbeats
// or poller, and one blocking write(2) for each delivery.
type writeLoop struct {
	mu          sync.Mutex
	files       []*os.File // which would close their sockets if collected
	subscribers map[string][]int
}

// serveWriteLoop takes the addresses of its API and of its clients.
func serveWriteLoop(args []string) error {
	listener, err := net.Listen("tcp", args[1])
	if err != nil {
		return err
	}
	l := &writeLoop{subscribers: map[string][]int{}}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				if err := l.greet(conn.(*net.TCPConn)); err != nil {
					fmt.Println(err)
				}
			}()
		}
	}()
	return (&http.Server{Addr: args[0], Handler: l}).ListenAndServe()
}

// greet answers a member's connect and its two subscribes.
func (l *writeLoop) greet(conn *net.TCPConn) error {
	defer conn.Close()
	if _, err := ws.Upgrade(conn); err != nil {
		return err
	}
	file, err := conn.File()
	if err != nil {
		return err
	}
	for _, kind := range []string{"connect", "subscribe", "subscribe"} {
		text, err := wsutil.ReadClientText(conn)
		if err != nil {
			return err
		}
		var command protocol.Command
		if err := json.Unmarshal(text, &command); err != nil {
			return err
		}
		l.mu.Lock()
		channel := command.GetSubscribe().GetChannel()
		l.files, l.subscribers[channel] = append(l.files, file), append(l.subscribers[channel], int(file.Fd()))
		l.mu.Unlock()
		if err := wsutil.WriteServerText(conn, fmt.Appendf(nil, `{"id":%d,%q:{}}`, command.Id, kind)); err != nil {
			return err
		}
	}
	return nil
}

func (l *writeLoop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var batch peerBatch
	err := json.UnmarshalRead(r.Body, &batch)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range batch.Commands {
		frame := ws.MustCompileFrame(ws.NewTextFrame(fmt.Appendf(nil, `{"push":{"channel":%q,"pub":{"data":%s}}}`, c.Publish.Channel, c.Publish.Data)))
		for _, fd := range l.subscribers[c.Publish.Channel] {
			if err == nil {
				_, err = unix.Write(fd, frame)
			}
		}
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	batch.accept(w)
}
