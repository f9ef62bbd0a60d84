package auth

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// Grant describes a token to sign.
type Grant struct {
	User     string
	Channel  string                     // makes it a subscription token
	Lifetime time.Duration              // zero: it never expires
	Extra    map[string]json.RawMessage // further claims
}

// Sign returns a token that a verifier with the same config accepts.
func Sign(cfg Config, grant Grant) (string, error) {
	if cfg.Secret == "" {
		return "", errors.New("tokens come from the provider behind auth.jwks; set auth.secret to sign them here too")
	}
	now := time.Now()
	claims := jwt.MapClaims{"sub": grant.User, "iat": now.Unix()}
	if grant.Lifetime != 0 {
		claims["exp"] = now.Add(grant.Lifetime).Unix()
	}
	for name, value := range map[string]string{"channel": grant.Channel, "iss": cfg.Issuer, "aud": cfg.Audience} {
		if value != "" {
			claims[name] = value
		}
	}
	for name, value := range grant.Extra {
		claims[name] = value
	}
	return jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(cfg.Secret))
}
