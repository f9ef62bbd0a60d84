package listen

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/weirproject/weir/internal/setting"
)

// Config is the part of a service's section that describes its listener.
type Config struct {
	Listen         string   `yaml:"listen"`
	TLS            *TLS     `yaml:"tls"`
	MaxConnections int      `yaml:"max_connections"` // zero: what the descriptor limit leaves room for
	Timeouts       Timeouts `yaml:"timeouts"`
}

// TLS names a certificate chain and its key, as PEM files.
type TLS struct {
	Cert setting.Path `yaml:"cert"`
	Key  setting.Path `yaml:"key"`
}

// Timeouts bound how long a client may hold a connection without progress.
type Timeouts struct {
	Header time.Duration `yaml:"header"` // the TLS handshake, and a request's headers
	Read   time.Duration `yaml:"read"`   // a whole request; for a stream, each read
	Write  time.Duration `yaml:"write"`  // a whole answer; for a stream, each write
	Idle   time.Duration `yaml:"idle"`   // between requests
}

// DefaultConfig returns a loopback listener on port.
func DefaultConfig(port int) Config {
	return Config{
		Listen:   net.JoinHostPort("127.0.0.1", strconv.Itoa(port)),
		Timeouts: Timeouts{Header: 2 * time.Second, Read: 5 * time.Second, Write: 5 * time.Second, Idle: time.Minute},
	}
}

// Check reports what is wrong with c.
func (c Config) Check(r setting.Report) {
	_, port, err := net.SplitHostPort(c.Listen)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		r.At("listen").Errorf("%q is not a host and port, such as 127.0.0.1:8080", c.Listen)
	}
	if c.TLS != nil {
		if _, err := c.TLS.load(); err != nil {
			r.At("tls").Errorf("%v", err)
		}
	}
	if c.MaxConnections < 0 {
		r.At("max_connections").Errorf("must not be negative")
	}
	if limit := descriptorLimit(); c.MaxConnections > limit {
		r.At("max_connections").Warnf("%d is above this process's limit of %d open files; raise that limit", c.MaxConnections, limit)
	}
	r = r.At("timeouts")
	setting.Positive(r, "header", c.Timeouts.Header)
	setting.Positive(r, "read", c.Timeouts.Read)
	setting.Positive(r, "write", c.Timeouts.Write)
	setting.Positive(r, "idle", c.Timeouts.Idle)
}

// Loopback reports whether only this machine can reach the listener.
func (c Config) Loopback() bool {
	host, _, _ := net.SplitHostPort(c.Listen)
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback()
}

// MoveTo puts the listener on another host, at the same port.
func (c *Config) MoveTo(host string) {
	if _, port, err := net.SplitHostPort(c.Listen); err == nil {
		c.Listen = net.JoinHostPort(host, port)
	}
}

// URL returns where a client on this machine finds the listener.
func (c Config) URL() string {
	host, port, _ := net.SplitHostPort(c.Listen)
	if addr, err := netip.ParseAddr(host); host == "" || err == nil && addr.IsUnspecified() {
		host = "127.0.0.1"
	}
	scheme := "http://"
	if c.TLS != nil {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(host, port)
}

func (t *TLS) load() (*tls.Certificate, error) {
	if t.Cert == "" || t.Key == "" {
		return nil, errNoKeyPair
	}
	pair, err := tls.LoadX509KeyPair(string(t.Cert), string(t.Key))
	return &pair, err
}

// Pinned returns client settings that accept exactly this certificate. A command
// on the server's machine reaches it by an address that the certificate does not name.
func (t *TLS) Pinned() (*tls.Config, error) {
	pair, err := t.load()
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		InsecureSkipVerify: true, // VerifyConnection is stricter
		VerifyConnection: func(state tls.ConnectionState) error {
			if !bytes.Equal(state.PeerCertificates[0].Raw, pair.Certificate[0]) {
				return errors.New("the server's certificate is not the one in " + string(t.Cert))
			}
			return nil
		},
	}, nil
}
