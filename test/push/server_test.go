// Package push_test drills the push service through the built binary.
package push_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/centrifugal/protocol"
	"github.com/golang-jwt/jwt/v5"

	"github.com/weirproject/weir/internal/push/pushtest"
	"github.com/weirproject/weir/internal/push/sdktest"
	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/testbed"
)

const (
	secret   = "a secret of thirty-two bytes or more"
	adminKey = "an admin key of thirty-two bytes or more"
)

// openNamespaces lets any user subscribe, so a test needs no subscription tokens,
// and sends no notice twice however slow the test is.
const openNamespaces = `
namespaces:
  default: {subscribe: authenticated}
  live: {subscribe: authenticated}
  state: {subscribe: authenticated}
  notice: {redelivery: {first: 1h}}
`

type server struct {
	*testbed.Weir
	t *testing.T
}

// start serves push with the given section.
func start(t *testing.T, section string) *server { return startOn(t, "", section) }

func startOn(t *testing.T, database, section string) *server {
	return startWith(t, testbed.WeirOptions{Database: database}, section)
}

func startWith(t *testing.T, options testbed.WeirOptions, section string) *server {
	t.Helper()
	options.Services = []string{"push"}
	// On a busy machine a client may be slow to sign in or to answer a ping, and the store slow to answer.
	options.Patient = true
	for _, line := range []string{"auth_timeout: 60s", "command_timeout: 60s", "redis_timeout: 60s", sdktest.NoPings} {
		if key, _, _ := strings.Cut(line, " "); !strings.Contains(section, key) {
			section += "\n" + line
		}
	}
	options.Config += fmt.Sprintf("\nauth: {secret: %q}\nadmin: {key: %q}\nshutdown: {grace: 60s}\npush:\n  %s",
		secret, adminKey, strings.ReplaceAll(section, "\n", "\n  "))
	return &server{testbed.StartWeir(t, options), t}
}

func (s *server) url() string { return "ws://" + s.Push + wire.Path }

type claims = jwt.MapClaims

func token(user string, extra ...claims) string {
	all := claims{"sub": user, "iat": time.Now().Unix()}
	for _, more := range extra {
		maps.Copy(all, more)
	}
	signed, err := jwt.NewWithClaims(jwt.SigningMethodHS256, all).SignedString([]byte(secret))
	if err != nil {
		panic(err)
	}
	return signed
}

type apiError struct {
	Code    uint32
	Message string
}

type published struct {
	Offset    uint64
	Epoch, ID string
}

// api makes a call of the server API, and returns its result or its error.
func api[Result any](s *server, method, params string, args ...any) (Result, apiError) {
	s.t.Helper()
	var answer struct {
		Result Result
		Error  apiError
	}
	s.JSON(http.MethodPost, "/api/"+method, fmt.Sprintf(params, args...), &answer)
	return answer.Result, answer.Error
}

// do makes a call that must succeed.
func (s *server) do(method, params string, args ...any) published {
	s.t.Helper()
	result, err := api[published](s, method, params, args...)
	if err.Code != 0 {
		s.t.Fatalf("%s: %+v", method, err)
	}
	return result
}

func (s *server) refuses(code uint32, method, params string, args ...any) {
	s.t.Helper()
	if _, err := api[json.RawMessage](s, method, params, args...); err.Code != code {
		s.t.Errorf("%s %.200s: got %+v, want error %d", method, fmt.Sprintf(params, args...), err, code)
	}
}

func (s *server) publish(channel, data string) published {
	s.t.Helper()
	return s.do("publish", `{"channel":%q,"data":%s}`, channel, data)
}

// numbered is a payload that carries n, with padding.
func numbered(n, padding int) string {
	return fmt.Sprintf(`{"n":%d,"pad":%q}`, n, strings.Repeat("x", padding))
}

func numberOf(data []byte) (n int) {
	if _, err := fmt.Sscanf(string(data[:min(len(data), 24)]), `{"n":%d`, &n); err != nil {
		return -1
	}
	return n
}

// publishRange publishes the numbers from first to last in one batch.
func (s *server) publishRange(channel string, first, last, padding int) {
	s.t.Helper()
	var commands []string
	for n := first; n <= last; n++ {
		commands = append(commands, fmt.Sprintf(`{"publish":{"channel":%q,"data":%s}}`, channel, numbered(n, padding)))
	}
	s.batch(commands)
}

func (s *server) batch(commands []string) {
	s.t.Helper()
	answer := s.Call(http.MethodPost, "/api/batch", `{"commands":[`+strings.Join(commands, ",")+`]}`)
	if failed(answer) {
		s.t.Fatalf("batch: %d %.300s", answer.Status, answer.Body)
	}
}

func (s *server) await(metric string, want float64) {
	s.t.Helper()
	testbed.Eventually(s.t, fmt.Sprintf("%s is %v", metric, want), func() bool { return s.Metric(metric) == want })
}

// client is a bare client whose methods fail the test.
type client struct {
	*pushtest.Client
	t *testing.T
}

// stalling makes a client whose socket fills up soon after it stops reading.
var stalling = pushtest.Options{ReceiveBuffer: 16 << 10}

func (s *server) dial(options ...pushtest.Options) *client {
	s.t.Helper()
	o := append(options, pushtest.Options{})[0]
	o.Patience = testbed.Patience
	c, err := pushtest.Dial(s.Push, o)
	must(s.t, err)
	s.t.Cleanup(func() { c.Close() })
	return &client{c, s.t}
}

func (s *server) connect(signed string, options ...pushtest.Options) *client {
	s.t.Helper()
	c := s.dial(options...)
	_, err := c.Connect(signed)
	must(s.t, err)
	return c
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (c *client) subscribe(channels ...string) *client {
	c.t.Helper()
	for _, channel := range channels {
		c.subscribeWith(&protocol.SubscribeRequest{Channel: channel})
	}
	return c
}

func (c *client) subscribeWith(request *protocol.SubscribeRequest) *protocol.SubscribeResult {
	c.t.Helper()
	result, err := c.Subscribe(request)
	must(c.t, err)
	return result
}

func recovering(channel string, offset uint64, epoch string) *protocol.SubscribeRequest {
	return &protocol.SubscribeRequest{Channel: channel, Recover: true, Offset: offset, Epoch: epoch}
}

func (c *client) call(command *protocol.Command) *protocol.Reply {
	c.t.Helper()
	reply, err := c.Call(command)
	must(c.t, err)
	return reply
}

func (c *client) push() *protocol.Push {
	c.t.Helper()
	reply, err := c.Next()
	must(c.t, err)
	return reply.Push
}

func (c *client) publication() *protocol.Publication {
	c.t.Helper()
	push := c.push()
	if push.GetPub() == nil {
		c.t.Fatalf("got %v, want a publication", push)
	}
	return push.Pub
}

// expectRange checks that the numbers from first to last come in order: those in
// the subscribe's reply, and then pushes.
func (c *client) expectRange(first, last int, recovered ...*protocol.Publication) {
	c.t.Helper()
	for n := first; n <= last || len(recovered) > 0; n++ {
		if len(recovered) == 0 {
			recovered = append(recovered, c.publication())
		}
		if p := recovered[0]; n > last || numberOf(p.Data) != n || p.Offset != 0 && p.Offset != uint64(n) {
			c.t.Fatalf("got %.40s at offset %d, want number %d of %d to %d", p.Data, p.Offset, n, first, last)
		}
		recovered = recovered[1:]
	}
}

// expectNothing checks that no push was queued before a command sent now.
func (c *client) expectNothing() {
	c.t.Helper()
	if c.call(&protocol.Command{Ping: new(protocol.PingRequest)}); c.Unread() > 0 {
		c.t.Fatalf("got %v, want nothing", c.push())
	}
}

// expectClose reads to the close frame.
func (c *client) expectClose(code int) {
	c.t.Helper()
	var err error
	for err == nil {
		_, err = c.Next()
	}
	expectClosed(c.t, err, code)
}

func expectClosed(t *testing.T, err error, code int) {
	t.Helper()
	if closed, _ := errors.AsType[pushtest.Closed](err); closed.Code != code {
		t.Errorf("got %v, want a close with %d", err, code)
	}
}

func (c *client) refused(code uint32, command *protocol.Command) {
	c.t.Helper()
	_, err := c.Call(command)
	if refused, _ := errors.AsType[pushtest.Refused](err); refused.Code != code {
		c.t.Errorf("%.200s: got %v, want error %d", command.AppendJSON(nil), err, code)
	}
}

func subscribeTo(channel, signed string) *protocol.Command {
	return &protocol.Command{Subscribe: &protocol.SubscribeRequest{Channel: channel, Token: signed}}
}

func eachFormat(t *testing.T, test func(t *testing.T, format wire.Format)) {
	for _, format := range []wire.Format{wire.JSON, wire.Protobuf} {
		t.Run(format.String(), func(t *testing.T) { test(t, format) })
	}
}

// in returns the same server, reporting to a subtest.
func (s *server) in(t *testing.T) *server { return &server{s.Weir, t} }

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(testbed.Patience):
		t.Fatalf("no %T came", *new(T))
		panic("unreachable")
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // a string cannot fail
	return quoted
}

func failed(answer testbed.Answer) bool {
	return answer.Status != http.StatusOK || strings.Contains(answer.Body, `"error"`)
}

func (s *server) pausedDuring(f func()) {
	s.Signal(syscall.SIGSTOP)
	defer s.Signal(syscall.SIGCONT)
	f()
}
