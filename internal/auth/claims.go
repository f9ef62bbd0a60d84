package auth

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/golang-jwt/jwt/v5"

	jsonv2 "github.com/go-json-experiment/json"
)

// Claims is what a verified token says. It is shared: do not change it.
type Claims struct {
	Subject   string    // empty for an anonymous user
	Channel   string    // set in a subscription token only
	ExpiresAt time.Time // zero if the token does not expire
	IssuedAt  time.Time // zero if the token does not say
	Raw       []byte    // every claim, as the JSON object that was signed
}

// payload keeps a token's JSON beside the claims that the parser validates.
type payload struct {
	jwt.RegisteredClaims
	channel string
	raw     []byte
}

// UnmarshalJSON matches names exactly and refuses duplicates, so that Raw
// cannot say something other than what was checked.
func (p *payload) UnmarshalJSON(data []byte) error {
	var known struct {
		Issuer    string           `json:"iss"`
		Subject   jsontext.Value   `json:"sub"`
		Audience  jwt.ClaimStrings `json:"aud"`
		ExpiresAt *jwt.NumericDate `json:"exp"`
		NotBefore *jwt.NumericDate `json:"nbf"`
		IssuedAt  *jwt.NumericDate `json:"iat"`
		Channel   string           `json:"channel"`
	}
	if err := jsonv2.Unmarshal(data, &known); err != nil {
		return err
	}
	p.RegisteredClaims = jwt.RegisteredClaims{
		Issuer: known.Issuer, Audience: known.Audience,
		ExpiresAt: known.ExpiresAt, NotBefore: known.NotBefore, IssuedAt: known.IssuedAt,
	}
	p.channel, p.raw = known.Channel, append([]byte(nil), data...)
	switch known.Subject.Kind() {
	case '"':
		return json.Unmarshal(known.Subject, &p.Subject)
	case '0': // many apps sign their numeric user id; its digits are kept
		p.Subject = string(known.Subject)
	case 0, 'n':
	default:
		return errors.New("sub is neither text nor a number")
	}
	return nil
}

func (p *payload) claims() *Claims {
	c := &Claims{Subject: p.Subject, Channel: p.channel, Raw: p.raw}
	if p.ExpiresAt != nil {
		c.ExpiresAt = p.ExpiresAt.Time
	}
	if p.IssuedAt != nil {
		c.IssuedAt = p.IssuedAt.Time
	}
	return c
}
