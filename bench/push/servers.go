package push

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/push/pushtest"
	"github.com/weirproject/weir/internal/testbed"
)

const (
	weir         = "weir"
	secret       = "a secret of thirty-two bytes or more"
	payloadBytes = 128
	// patientHeaders is for crowds whose own process is the slow side of the handshake.
	patientHeaders = "timeouts: {header: 1m}"
)

// server is Weir or the library, running.
type server struct {
	pid          int
	clients, api string // addresses
	key          string
	tls          *tls.Config
	weir         *testbed.Weir // nil for the library
}

// startWeir serves push with more lines in its section.
func startWeir(b *harness.B, options testbed.WeirOptions, lines ...string) *server {
	options.Services = append(options.Services, "push")
	options.Config += fmt.Sprintf(`
auth: {secret: %q}
admin: {key: %[1]q}
push:
  namespaces:
    default: {subscribe: authenticated}
    live: {subscribe: authenticated}
  %s`, secret, strings.Join(lines, "\n  "))
	w := b.StartWeir(options)
	return &server{pid: w.PID, clients: w.Push, api: w.Admin, key: w.AdminKey, weir: w}
}

func startPeer(b *harness.B, name string, args ...string) *server {
	addr := testbed.FreeAddr(b)
	peer := b.StartPeer(harness.ServerCore, name, append([]string{addr}, args...)...)
	peer.Await(func() bool { return testbed.Listening(addr) })
	return &server{pid: peer.PID, clients: addr, api: peer.Addr}
}

func start(b *harness.B, name string, secure bool) (s *server) {
	var files, lines []string
	certificate, err := pushtest.NewCertificate()
	b.Must(err)
	if secure {
		cert, key, err := certificate.Save(b.TempDir())
		b.Must(err)
		files, lines = []string{cert, key}, []string{fmt.Sprintf("tls: {cert: %q, key: %q}", cert, key), patientHeaders}
	}
	if name == weir {
		s = startWeir(b, testbed.WeirOptions{}, lines...)
	} else {
		s = startPeer(b, name, files...)
	}
	if secure {
		s.tls = certificate.Client
	}
	return s
}

// both compares Weir, the library and any other peers, each started afresh for every round.
func both(b *harness.B, secure bool, round func(*harness.B, *server) harness.Sample, others ...string) harness.Results {
	var contenders []harness.Contender
	for _, name := range append([]string{weir, library}, others...) {
		contenders = append(contenders, harness.Contender{Name: name, Round: func(b *harness.B) harness.Sample { return round(b, start(b, name, secure)) }})
	}
	return b.Compare(contenders...)
}

var apiClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 512}, Timeout: time.Minute}

func (s *server) post(path string, body []byte) ([]byte, error) {
	request, err := http.NewRequest(http.MethodPost, "http://"+s.api+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("X-API-Key", s.key)
	answer, err := apiClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	return io.ReadAll(answer.Body)
}

// message is one publish. Its payload carries its number within the channel, and when it was due.
type message struct {
	channel string
	number  int
	bytes   int // payloadBytes if zero
}

// publish sends one call, and checks that every message of it was accepted.
func (s *server) publish(due time.Time, messages ...message) error {
	body := append(make([]byte, 0, 200*len(messages)), `{"commands":[`...)
	for _, m := range messages {
		body = append(append(append(body, `{"publish":{"channel":"`...), m.channel...), `","data":`...)
		start := len(body)
		body = strconv.AppendInt(append(body, numberMark...), int64(m.number), 10)
		body = append(strconv.AppendInt(append(body, timeMark...), due.UnixNano(), 10), `,"pad":"`...)
		for end := start + max(m.bytes, payloadBytes) - len(`"}`); len(body) < end; {
			body = append(body, 'x')
		}
		body = append(body, `"}}},`...)
	}
	answer, err := s.post("/api/batch", append(body[:len(body)-1], "]}"...))
	if err == nil && bytes.Count(answer, []byte(`{"publish":{`)) != len(messages) {
		err = fmt.Errorf("a publish was answered %.200s", answer)
	}
	return err
}
