package testbed

import (
	"bufio"
	"io"
	"net"
	"os/exec"
	"strconv"
	"time"
)

// Redis is a private Redis server that saves nothing.
type Redis struct {
	*Process
	Addr string // 127.0.0.1:port
	URL  string // redis://127.0.0.1:port

	t    TB
	args []string
}

// StartRedis starts a server with extra flags, such as "--cluster-enabled", "yes".
func StartRedis(t TB, flags ...string) *Redis {
	t.Helper()
	port := FreePort(t)
	r := &Redis{Addr: loopback(port), URL: "redis://" + loopback(port), t: t}
	r.args = append([]string{"--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--save", "", "--dir", ScratchDir(t)}, flags...)
	r.Restart()
	return r
}

// Restart kills the server if it runs, and starts an empty one on the same port.
func (r *Redis) Restart() {
	r.t.Helper()
	if r.Process != nil {
		r.Kill()
	}
	r.Process = Start(r.t, exec.Command(Need(r.t, "redis-server"), r.args...))
	r.Await(r.answers)
}

func (r *Redis) answers() bool {
	conn, err := net.Dial("tcp", r.Addr)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = io.WriteString(conn, "PING\r\n") // a failure shows in the read
	_, err = bufio.NewReader(conn).ReadString('\n')
	return err == nil
}
