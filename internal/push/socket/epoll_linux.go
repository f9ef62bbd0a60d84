package socket

import (
	"errors"
	"net"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	eventsPerWait = 256
	maxPollers    = 16
)

// epoll is the transport on Linux. Each socket is registered once, edge
// triggered, and each poller itself waits on the Go runtime's poller, so none
// holds a thread.
type epoll struct {
	table   *table
	pollers []poller
	running sync.WaitGroup
}

type poller struct {
	fd   int
	file *os.File
}

func newEpoll(t *table) (*epoll, error) {
	e := &epoll{table: t}
	for range min(runtime.GOMAXPROCS(0), maxPollers) {
		fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		if err == nil {
			err = unix.SetNonblock(fd, true)
		}
		if err != nil {
			e.close()
			return nil, err
		}
		p := poller{fd, os.NewFile(uintptr(fd), "epoll")}
		e.pollers = append(e.pollers, p)
		e.running.Go(func() { e.poll(p) })
	}
	return e, nil
}

func (e *epoll) poll(p poller) {
	raw, err := p.file.SyscallConn()
	if err != nil {
		return // closed already
	}
	events := make([]unix.EpollEvent, eventsPerWait)
	_ = raw.Read(func(uintptr) bool { // lasts until the file is closed
		for {
			n, err := unix.EpollWait(p.fd, events, 0)
			for _, event := range events[:max(n, 0)] {
				if c := e.table.get(event.Fd); c != nil {
					c.ready(event.Events&^unix.EPOLLOUT != 0, event.Events&(unix.EPOLLOUT|unix.EPOLLERR|unix.EPOLLHUP) != 0)
				}
			}
			if n < len(events) && !errors.Is(err, unix.EINTR) {
				return false
			}
		}
	})
}

// adopt keeps a copy of the descriptor and lets the runtime forget the socket,
// along with the memory it holds for each.
func (*epoll) adopt(socket *net.TCPConn) (fd int, err error) {
	defer socket.Close()
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, errors.Join(closed, err)
}

func (e *epoll) watch(c *Conn, _ *net.TCPConn) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLET, Fd: c.fd}
	return unix.EpollCtl(e.pollers[int(c.fd)%len(e.pollers)].fd, unix.EPOLL_CTL_ADD, int(c.fd), &event)
}

func (*epoll) release(c *Conn) { unix.Close(int(c.fd)) }

func (e *epoll) close() {
	for _, p := range e.pollers {
		p.file.Close()
	}
	e.running.Wait()
}
