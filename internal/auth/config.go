package auth

import (
	"github.com/weirproject/weir/internal/setting"
)

// Config is the auth section.
type Config struct {
	Secret   string `yaml:"secret"`
	JWKS     string `yaml:"jwks"`
	Issuer   string `yaml:"issuer"`
	Audience string `yaml:"audience"`
}

// Check reports what is wrong with c.
func (c Config) Check(r setting.Report) {
	setting.Secret(r, "secret", c.Secret)
	if c.JWKS == "" {
		return
	}
	setting.HTTPURL(r, "jwks", c.JWKS)
	if c.Issuer == "" || c.Audience == "" {
		r.At("jwks").Errorf("needs issuer and audience, or any token that the provider signs for another app would be accepted")
	}
}
