package source

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/weirproject/weir/internal/setting"
)

// TLS says whom to trust and who to be. The server is always verified.
type TLS struct {
	CA         setting.Path `yaml:"ca"`   // default: the system's authorities
	Cert       setting.Path `yaml:"cert"` // with Key, a client certificate
	Key        setting.Path `yaml:"key"`
	ServerName string       `yaml:"server_name"` // default: the address's host
}

// Load reads the files. It returns nil if there are no TLS settings.
func (t *TLS) Load() (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.ServerName}
	if t.CA != "" {
		pem, err := os.ReadFile(string(t.CA))
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", t.CA)
		}
	}
	if t.Cert != "" || t.Key != "" {
		pair, err := tls.LoadX509KeyPair(string(t.Cert), string(t.Key))
		if err != nil {
			return nil, fmt.Errorf("cert and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
