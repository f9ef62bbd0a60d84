package link

import (
	"fmt"
	"strings"

	whatwg "github.com/nlnwa/whatwg-url/url"
)

// Domain is a host that short links are served on.
type Domain struct {
	Name             string // its part of a [Key]: Host, or "" for the default domain
	Host             string // in lower case and Punycode, without a port
	BaseURL          string // without a slash at the end
	NotFoundRedirect string // where an unknown code leads; "" for the 404 page
}

// ParseDomain reads a base URL, such as https://s.example.com.
func ParseDomain(baseURL string) (Domain, error) {
	parsed, err := whatwg.Parse(baseURL)
	if err != nil || (parsed.Scheme() != "http" && parsed.Scheme() != "https") ||
		parsed.Href(false) != parsed.Protocol()+"//"+parsed.Host()+"/" {
		return Domain{}, fmt.Errorf("%q must be a scheme and a host, such as https://s.example.com", baseURL)
	}
	host := bareHost(parsed.Host())
	return Domain{Name: host, Host: host, BaseURL: strings.TrimSuffix(parsed.Href(false), "/")}, nil
}

// ShortURL returns the address of a code on this domain.
func (d *Domain) ShortURL(code string) string { return d.BaseURL + "/" + EscapeCode(code) }

// Domains holds the default domain first, then the others.
type Domains []Domain

// Default returns the domain that answers any host not listed.
func (ds Domains) Default() *Domain { return &ds[0] }

// Serving returns the domain that answers a Host header.
func (ds Domains) Serving(host string) *Domain {
	if len(ds) > 1 {
		if d := ds.withHost(bareHost(host)); d != nil {
			return d
		}
	}
	return ds.Default()
}

// Find returns the domain that a person means by a host or a base URL, the
// default one for "", and nil for one that is not configured.
func (ds Domains) Find(name string) *Domain {
	if name == "" {
		return ds.Default()
	}
	if d := ds.withHost(name); d != nil {
		return d
	}
	if !strings.Contains(name, "://") {
		name = "https://" + name
	}
	parsed, err := ParseDomain(name)
	if err != nil {
		return nil
	}
	return ds.withHost(parsed.Host)
}

// Of returns the domain of a stored link, even one that is no longer configured.
func (ds Domains) Of(key Key) *Domain {
	for i := range ds {
		if ds[i].Name == key.Domain {
			return &ds[i]
		}
	}
	return &Domain{Name: key.Domain, Host: key.Domain, BaseURL: "https://" + key.Domain}
}

func (ds Domains) withHost(host string) *Domain {
	for i := range ds {
		if strings.EqualFold(ds[i].Host, host) {
			return &ds[i]
		}
	}
	return nil
}

func bareHost(host string) string {
	if i := strings.LastIndexByte(host, ':'); i > strings.LastIndexByte(host, ']') {
		host = host[:i]
	}
	return strings.TrimSuffix(host, ".")
}
