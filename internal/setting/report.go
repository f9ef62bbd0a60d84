// Package setting holds what every section of weir.yaml is written with: its
// value types, and the report that a section's check fills in.
package setting

import (
	"fmt"
	"net/url"
	"slices"
)

// Finding is one thing wrong with a config.
type Finding struct {
	Path    []string // the keys, and list indexes, that lead to the value
	Message string
	Warning bool // Weir runs with it, but `weir check` points it out
}

// Report collects findings under a path of keys, which the config package
// turns into a file and a line.
type Report struct {
	path     []string
	findings *[]Finding
}

// NewReport returns an empty report at the top of a config.
func NewReport() Report { return Report{findings: new([]Finding)} }

// At returns the same report, further down.
func (r Report) At(keys ...string) Report {
	return Report{path: slices.Concat(r.path, keys), findings: r.findings}
}

// Errorf records something that Weir cannot run with.
func (r Report) Errorf(format string, args ...any) {
	*r.findings = append(*r.findings, Finding{Path: r.path, Message: fmt.Sprintf(format, args...)})
}

// Warnf records something that runs but is likely to hurt.
func (r Report) Warnf(format string, args ...any) {
	*r.findings = append(*r.findings, Finding{Path: r.path, Message: fmt.Sprintf(format, args...), Warning: true})
}

// Findings returns everything recorded, at any path.
func (r Report) Findings() []Finding { return *r.findings }

// Positive records an error under key unless value is above zero.
func Positive[N ~int | ~int64 | ~float64](r Report, key string, value N) {
	if value <= 0 {
		r.At(key).Errorf("must be above zero")
	}
}

// MinSecretBytes is the shortest secret that Weir accepts.
const MinSecretBytes = 32

// Secret records an error under key for a secret that is set but too short.
func Secret(r Report, key, secret string) {
	if secret != "" && len(secret) < MinSecretBytes {
		r.At(key).Errorf("is %d bytes long and needs at least %d; `openssl rand -hex 32` makes one", len(secret), MinSecretBytes)
	}
}

// HTTPURL records an error under key unless text is an http or https URL. It
// does not repeat the text, which may hold a password.
func HTTPURL(r Report, key, text string) {
	if u, err := url.Parse(text); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		r.At(key).Errorf("must be an http or https URL")
	}
}
