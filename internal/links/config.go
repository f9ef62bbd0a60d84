package links

import (
	"cmp"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/weirproject/weir/internal/links/cache"
	"github.com/weirproject/weir/internal/links/link"
	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/setting"
)

// Config is the links section.
type Config struct {
	listen.Config `yaml:",inline"`

	BaseURL          string         `yaml:"base_url"` // of the default domain; empty: the listener's
	NotFoundRedirect string         `yaml:"not_found_redirect"`
	Domains          []DomainConfig `yaml:"domains"`
	Schemes          []string       `yaml:"schemes"` // allowed in targets, besides http and https
	Budget           time.Duration  `yaml:"budget"`  // how long a visitor may wait for the database
	Country          CountryConfig  `yaml:"country"`
	Cache            cache.Config   `yaml:"cache"`
	ClickBuffer      setting.Size   `yaml:"click_buffer"` // for clicks while the database is away
}

// DomainConfig is a further domain, with links of its own.
type DomainConfig struct {
	URL              string `yaml:"url"`
	NotFoundRedirect string `yaml:"not_found_redirect"`
}

// CountryConfig says where a visitor's country comes from. The header goes first.
type CountryConfig struct {
	Header string       `yaml:"header"` // set by a trusted proxy, such as CF-IPCountry
	File   setting.Path `yaml:"file"`   // in MaxMind's format
}

// DefaultConfig returns the section's defaults.
func DefaultConfig() Config {
	return Config{Config: listen.DefaultConfig(8080), Budget: 2 * time.Second, Cache: cache.DefaultConfig(), ClickBuffer: 128 * setting.MiB}
}

var schemePattern = regexp.MustCompile(`^[a-z][a-z0-9+.-]*$`)

// Check reports what is wrong with c.
func (c Config) Check(r setting.Report) {
	c.Config.Check(r)
	setting.Positive(r, "budget", c.Budget)
	c.Cache.Check(r.At("cache"))
	c.domains(r)
	if c.BaseURL == "" && !c.Loopback() {
		r.At("base_url").Warnf("is not set, so short URLs will start with %s", c.URL())
	}
	for i, scheme := range c.Schemes {
		if !schemePattern.MatchString(scheme) {
			r.At("schemes", strconv.Itoa(i)).Errorf("%q is not a scheme in lower case, such as mailto", scheme)
		} else if link.UnsafeScheme(scheme) {
			r.At("schemes", strconv.Itoa(i)).Errorf("%s URLs are never allowed: they run code or read files in the visitor's browser", scheme)
		}
	}
	if c.Country.File != "" {
		if _, err := os.Stat(string(c.Country.File)); err != nil {
			r.At("country", "file").Errorf("%v", err)
		}
	}
	if c.ClickBuffer < 2*setting.MiB {
		r.At("click_buffer").Errorf("must be at least 2MiB")
	}
}

// domains returns the default domain and the others, and reports their faults.
func (c Config) domains(r setting.Report) link.Domains {
	var domains link.Domains
	add := func(r setting.Report, urlKey string, cfg DomainConfig, check bool) {
		domain, err := link.ParseDomain(cfg.URL)
		if err != nil && check {
			r.At(urlKey).Errorf("%v", err)
		} else if err == nil && len(domains) > 0 && domains.Find(domain.Host) != nil {
			r.At(urlKey).Errorf("%s is already a domain", domain.Host)
		}
		if cfg.NotFoundRedirect != "" {
			if domain.NotFoundRedirect, err = link.CleanTarget(cfg.NotFoundRedirect, nil); err != nil {
				r.At("not_found_redirect").Errorf("%v", err)
			}
		}
		domains = append(domains, domain)
	}
	add(r, "base_url", DomainConfig{cmp.Or(c.BaseURL, c.URL()), c.NotFoundRedirect}, c.BaseURL != "")
	domains.Default().Name = ""
	for i, cfg := range c.Domains {
		add(r.At("domains", strconv.Itoa(i)), "url", cfg, true)
	}
	return domains
}
