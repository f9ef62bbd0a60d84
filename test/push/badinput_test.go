package push_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/centrifugal/protocol"
	"github.com/gobwas/ws"
	"github.com/golang-jwt/jwt/v5"

	"github.com/weirproject/weir/internal/push/pushtest"
	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/testbed"
)

// eachScheme runs test on ws and on wss. The options are those that reach the server.
func eachScheme(t *testing.T, section string, test func(*testing.T, *server, pushtest.Options)) {
	certificate, err := pushtest.NewCertificate()
	must(t, err)
	t.Run("ws", func(t *testing.T) { test(t, start(t, section), pushtest.Options{Patience: testbed.Patience}) })
	t.Run("wss", func(t *testing.T) {
		files := map[string]string{"cert.pem": certificate.CertPEM, "key.pem": certificate.KeyPEM}
		s := startWith(t, testbed.WeirOptions{Files: files}, "tls: {cert: cert.pem, key: key.pem}\n"+section)
		test(t, s, pushtest.Options{TLS: certificate.Client, Patience: testbed.Patience})
	})
}

func masked(frame ws.Frame) []byte { return ws.MustCompileFrame(ws.MaskFrame(frame)) }

func maskedText(message string) []byte { return masked(ws.NewTextFrame([]byte(message))) }

func TestBadFramesAndTokensAreRefusedAndNothingIsLost(t *testing.T) {
	signed := func(method jwt.SigningMethod, key any) []byte {
		forged, err := jwt.NewWithClaims(method, claims{"sub": "42"}).SignedString(key)
		must(t, err)
		return maskedText(`{"id":1,"connect":{"token":"` + forged + `"}}`)
	}
	filter := new(protocol.FilterNode)
	for range 2000 {
		filter = &protocol.FilterNode{Nodes: []*protocol.FilterNode{filter}}
	}
	nested, err := protocol.NewProtobufCommandEncoder().Encode(&protocol.Command{Id: 1, Subscribe: &protocol.SubscribeRequest{Tf: filter}})
	must(t, err)
	cases := []struct {
		name   string
		format wire.Format
		sent   []byte
		code   int
		reason string
	}{
		{"oversized", wire.JSON, maskedText(strings.Repeat("x", 129<<10))[:100], 1009, "too big"},
		{"unmasked", wire.JSON, ws.MustCompileFrame(ws.NewTextFrame([]byte("{}"))), 1002, "mask"},
		{"not a frame", wire.JSON, []byte("GET / HTTP/1.1\r\n\r\n" + strings.Repeat(" ", 100)), 1002, ""},
		{"not UTF-8", wire.JSON, maskedText("\xff"), 1007, "UTF-8"},
		{"broken JSON", wire.JSON, maskedText(`{"id":1,"connect":`), 3501, "malformed"},
		{"nested data", wire.JSON, maskedText(`{"id":1,"connect":{"data":` + strings.Repeat("[", 120_000)), 3501, "malformed"},
		{"nested filters", wire.JSON, maskedText(`{"id":1,"subscribe":{"tf":` + strings.Repeat(`{"nodes":[`, 9000) + strings.Repeat("]}", 9000) + `}}`), 3501, "malformed"},
		{"nested protobuf", wire.Protobuf, masked(ws.NewBinaryFrame(nested)), 3501, "malformed"},
		{"a length past the end", wire.Protobuf, masked(ws.NewBinaryFrame([]byte("\xff\xff\xff\x7f\x08"))), 3501, "malformed"},
		{"another key", wire.JSON, signed(jwt.SigningMethodHS256, []byte("not "+secret)), 3500, "invalid token"},
		{"no signature", wire.JSON, signed(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType), 3500, "invalid token"},
		{"a huge token", wire.JSON, maskedText(`{"id":1,"connect":{"token":"` + token("42", claims{"info": strings.Repeat("x", 40_000)}) + `"}}`), 3500, "invalid token"},
	}
	eachScheme(t, openNamespaces, func(t *testing.T, s *server, options pushtest.Options) {
		bystander := s.connect(token("1"), options).subscribe("chat")
		for i, bad := range cases {
			options.Format = bad.format
			c := s.dial(options)
			_, err := c.Write(bad.sent)
			must(t, err)
			_, err = c.Next()
			if closed, _ := errors.AsType[pushtest.Closed](err); closed.Code != bad.code || !strings.Contains(closed.Reason, bad.reason) {
				t.Errorf("%s: got %v, want %d %s", bad.name, err, bad.code, bad.reason)
			}
			c.Close()
			s.publish("chat", numbered(i+1, 0))
		}
		late := s.dial(options)
		late.refused(109, &protocol.Command{Connect: &protocol.ConnectRequest{Token: token("42", claims{"exp": 1})}})
		late.Close()
		bystander.expectRange(1, len(cases))
		s.await("weir_push_connections", 1)
		s.await("weir_push_unparsed_bytes", 0)
	})
}

func TestClientsThatNeverFinishAreClosed(t *testing.T) {
	t.Parallel()
	eachScheme(t, "timeouts: {header: 500ms, read: 100ms}\nauth_timeout: 1s", func(t *testing.T, s *server, options pushtest.Options) {
		// None of these hangs up. A busy machine may make an early step late, which is then tried again.
		open := func(secure bool, sent string) (conn net.Conn) {
			testbed.Eventually(t, "a connection", func() bool {
				raw, err := net.Dial("tcp", s.Push)
				must(t, err)
				t.Cleanup(func() { raw.Close() })
				if conn = raw; secure && options.TLS != nil {
					conn = tls.Client(raw, &tls.Config{RootCAs: options.TLS.RootCAs, ServerName: "127.0.0.1"})
				}
				_, err = io.WriteString(conn, sent)
				return err == nil
			})
			return conn
		}
		const unfinished = "GET " + wire.Path + " HTTP/1.1\r\nHost: x\r\nCookie: "
		open(false, "")
		open(false, "\x16\x03\x01\x02\x00\x01")                                   // the start of a TLS handshake
		_ = open(true, unfinished).(interface{ CloseWrite() error }).CloseWrite() // unless it is closed already
		dripping := open(true, unfinished)
		testbed.Eventually(t, "headers that drip in are cut", func() bool { _, err := io.WriteString(dripping, "x"); return err != nil })

		for code, sent := range map[int][]byte{3502: nil, 1008: maskedText(`{"id":1,"connect":{}}`)[:10]} {
			testbed.Eventually(t, fmt.Sprint("a close with ", code), func() bool {
				c, err := pushtest.Dial(s.Push, options)
				if err != nil {
					return false
				}
				t.Cleanup(func() { c.Close() })
				_, _ = c.Write(sent) // a failure shows in the read
				_, err = c.Next()
				closed, _ := errors.AsType[pushtest.Closed](err)
				return closed.Code == code
			})
		}
		s.await("weir_push_connections", 0)
		s.await("weir_push_unparsed_bytes", 0)
	})
}

func TestAClientCannotPublishWhatWouldBreakTheHistory(t *testing.T) {
	s := start(t, "namespaces: {room: {client_publish: true}}")
	c := s.connect(token("42")).subscribe("room:a#42")
	publish := func(data string) *protocol.Command {
		return &protocol.Command{Publish: &protocol.PublishRequest{Channel: "room:a#42", Data: []byte(data)}}
	}
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	c.refused(106, publish(nested(20_000)))
	c.refused(106, publish(nested(1001)))
	c.call(publish(nested(1000)))
	c.call(publish(`["` + strings.Repeat("[", 2000) + `"` + strings.Repeat(",{}", 2000) + `]`))
	equal(t, "history", s.offsets(`{"channel":"room:a#42","limit":-1}`), "[{1} {2}]")
}
