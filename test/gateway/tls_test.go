package gateway_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

// keyPair returns the certificate of a started TLS backend, which is good for 127.0.0.1, as files.
func keyPair(t testing.TB, b *backend) map[string]string {
	key, err := x509.MarshalPKCS8PrivateKey(b.TLS.Certificates[0].PrivateKey)
	must(t, err)
	return map[string]string{
		"cert.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: b.Certificate().Raw})),
		"key.pem":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
}

func tellProtocol(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "%q", r.Proto) }

func TestSourcesOverTLSAndHTTP2(t *testing.T) {
	t.Parallel()
	h1, h2, h2c := newBackend(t, tellProtocol), newBackend(t, tellProtocol), newBackend(t, tellProtocol)
	h1.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	h1.StartTLS()
	h2.EnableHTTP2 = true
	h2.StartTLS()
	h2c.Config.Protocols = new(http.Protocols)
	h2c.Config.Protocols.SetUnencryptedHTTP2(true)
	h2c.Start()
	secure := startRecs(t, grpc.Creds(credentials.NewServerTLSFromCert(&h2.TLS.Certificates[0])))
	g := startWith(t, testbed.WeirOptions{Files: keyPair(t, h2), Config: fmt.Sprintf(`
sources:
  h1: {http: %q, tls: {ca: cert.pem, cert: cert.pem, key: key.pem}, `+patient+`}
  h2: {http: %q, tls: {ca: cert.pem}, `+patient+`}
  stranger: {http: %[2]q, `+patient+`}
  h2c: {http: %q, h2c: true, `+patient+`}
  recs: {grpc: %q, tls: {ca: cert.pem}, `+patient+`}
gateway:
  routes:
    GET /:
      public: true
      budget: 40s
      parts:
        h1: {from: h1, get: /}
        h2: {from: h2, get: /}
        h2c: {from: h2c, get: /}
        recs: {from: recs, call: recs.v1.Recs/ForUser, pick: [videos.title]}
        stranger: {from: stranger, get: /, fallback: {value: null}}
`, h1.URL, h2.URL, h2c.URL, secure.addr)})
	for range 3 {
		g.get("/").is(200, `{"h1":"HTTP/1.1","h2":"HTTP/2.0","h2c":"HTTP/2.0","recs":{"videos":[{"title":"for "}]},"stranger":null}`,
			"stranger;outcome=connect_failed;from=static")
	}
	if h1.opened.Load() != 1 || h2c.opened.Load() != 1 {
		t.Errorf("%d and %d connections for one caller", h1.opened.Load(), h2c.opened.Load())
	}
}

// startIssuer returns a server whose certificate others can borrow, and whose client trusts it.
func startIssuer(t testing.TB) *backend {
	issuer := newBackend(t, nil)
	issuer.EnableHTTP2 = true
	issuer.StartTLS()
	return issuer
}

func TestMySQLAndRedisOverTLS(t *testing.T) {
	t.Parallel()
	files, dir := keyPair(t, startIssuer(t)), testbed.ScratchDir(t)
	for name, content := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	cert, key, port := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"), strconv.Itoa(testbed.FreePort(t))
	testbed.StartRedis(t, "--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no")
	g := startWith(t, testbed.WeirOptions{Files: files, Config: fmt.Sprintf(`
sources:
  my: {mysql: %q, tls: {ca: cert.pem}, `+patient+`}
  my_stranger: {mysql: %[1]q, tls: {}, `+patient+`}
  r: {redis: %q, tls: {ca: cert.pem}, `+patient+`}
  r_stranger: {redis: %[2]q, `+patient+`}
  my_plain: {mysql: "%s?tls=preferred", tls: {ca: cert.pem}, `+patient+`}
gateway:
  routes:
    GET /:
      public: true
      budget: 40s
      parts:
        my: {from: my, one: "show session status like 'Ssl_version'"}
        r: {from: r, command: [PING]}
        x: {from: my_stranger, one: select 1, hidden: true, fallback: {value: 0}}
        y: {from: r_stranger, command: [PING], hidden: true, fallback: {value: 0}}
        z: {from: my_plain, one: select 1, hidden: true, fallback: {value: 0}}
`, testbed.StartMySQL(t, "--ssl-cert="+cert, "--ssl-key="+key).Database(t).URL, "rediss://127.0.0.1:"+port, testbed.MySQLDatabase(t).URL)})
	const refused = ";outcome=connect_failed;from=static"
	for range 2 {
		g.get("/").is(200, `{"my":{"Variable_name":"Ssl_version","Value":"TLSv1.3"},"r":"PONG"}`, "x"+refused, "y"+refused, "z"+refused)
	}
	if opened := g.Metric("weir_guard_pool_opened_total", `dependency="r"`); opened != 1 {
		t.Errorf("one caller opened %v connections", opened)
	}
}

func TestABudgetOutlastsTheListenersTimeoutsOverHTTP2(t *testing.T) {
	t.Parallel()
	guardtest.Timed(t, func(t testing.TB, slow time.Duration) {
		issuer, timeout := startIssuer(t), slow*150*time.Millisecond
		b := startBackend(t, func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(3 * timeout) // the backend's work
			fmt.Fprint(w, "1")
		})
		g := startWith(t, testbed.WeirOptions{Files: keyPair(t, issuer), Config: fmt.Sprintf(`
sources:
  b: {http: %q, `+patient+`}
gateway:
  tls: {cert: cert.pem, key: key.pem}
  timeouts: {header: 30s, read: %s, write: %[2]s}
  budget: 40s
  routes:
    GET /parts: {public: true, parts: {a: {from: b, get: /}}}
    GET /proxy: {public: true, proxy: b}
`, b.URL, timeout)})
		g.client, g.scheme = issuer.Client(), "https"
		g.get("/parts").is(200, `{"a":1}`)
		g.get("/proxy").is(200, "1")
	})
}
