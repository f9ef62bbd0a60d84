// Package auth verifies the JSON Web Tokens of the gateway's and push's users.
package auth

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/maypok86/otter/v2"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
)

const (
	// MaxTokenBytes bounds a token.
	MaxTokenBytes = 32 << 10

	cacheBytes = 16 << 20
	// cacheLifetime is how long a token outlives the withdrawal of its key.
	cacheLifetime = time.Minute
)

// ErrExpired is returned for a token that is right in every way but its age.
var ErrExpired = refusal("the token has expired")

var (
	errTooLong      = refusal(fmt.Sprintf("the token is longer than %d bytes", MaxTokenBytes))
	errNotALogin    = refusal("a subscription token is not a login")
	errNoChannel    = refusal("a subscription token needs a channel claim")
	errKeysUnknown  = guardhttp.NewProblem(guard.DependencyUnavailable, "the keys that sign tokens could not be fetched")
	secretMethods   = []string{"HS256", "HS384", "HS512"}
	publicKeyMethod = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}
)

func refusal(why string) error { return guardhttp.NewProblem(guard.Unauthenticated, why) }

// Verifier checks tokens against a secret, a JWKS, or both. Its errors are
// *guardhttp.Problem: unauthenticated, or dependency_unavailable while the
// JWKS has never been reached, or is being fetched when ctx ends.
type Verifier struct {
	parser   *jwt.Parser
	secret   []byte
	keys     *keySet // nil without a JWKS
	verified *otter.Cache[string, verified]
}

type verified struct {
	claims *Claims
	until  time.Time
}

// NewVerifier returns a verifier for cfg. A JWKS is refreshed until ctx ends.
func NewVerifier(ctx context.Context, cfg Config) (*Verifier, error) {
	v := &Verifier{secret: []byte(cfg.Secret)}
	var methods []string
	if cfg.Secret != "" {
		methods = append(methods, secretMethods...)
	}
	if cfg.JWKS != "" {
		v.keys = newKeySet(ctx, cfg.JWKS)
		methods = append(methods, publicKeyMethod...)
	}
	if methods == nil {
		return nil, errors.New("auth needs a secret or a jwks")
	}
	options := []jwt.ParserOption{jwt.WithValidMethods(methods), jwt.WithIssuer(cfg.Issuer)}
	if cfg.Audience != "" {
		options = append(options, jwt.WithAudience(cfg.Audience))
	}
	v.parser = jwt.NewParser(options...)
	v.verified = otter.Must(&otter.Options[string, verified]{
		MaximumWeight: cacheBytes,
		Weigher:       func(token string, _ verified) uint32 { return uint32(2*len(token) + 256) },
	})
	return v, nil
}

// Login verifies a user's token.
func (v *Verifier) Login(ctx context.Context, token string) (*Claims, error) {
	claims, err := v.verify(ctx, token)
	if err == nil && claims.Channel != "" {
		return nil, errNotALogin
	}
	return claims, err
}

// CachedLogin is Login for a token that comes with every request: its
// signature is checked once a minute.
func (v *Verifier) CachedLogin(ctx context.Context, token string) (*Claims, error) {
	now := time.Now()
	if hit, ok := v.verified.GetIfPresent(token); ok && now.Before(hit.until) {
		return hit.claims, nil
	}
	claims, err := v.Login(ctx, token)
	if err != nil {
		return nil, err
	}
	until := now.Add(cacheLifetime)
	if !claims.ExpiresAt.IsZero() && claims.ExpiresAt.Before(until) {
		until = claims.ExpiresAt
	}
	v.verified.Set(strings.Clone(token), verified{claims, until})
	return claims, nil
}

// Subscription verifies a token that opens one push channel. The caller
// compares its Subject and Channel with the connection's.
func (v *Verifier) Subscription(ctx context.Context, token string) (*Claims, error) {
	claims, err := v.verify(ctx, token)
	if err == nil && claims.Channel == "" {
		return nil, errNoChannel
	}
	return claims, err
}

func (v *Verifier) verify(ctx context.Context, token string) (*Claims, error) {
	if len(token) > MaxTokenBytes {
		return nil, errTooLong
	}
	var p payload
	_, err := v.parser.ParseWithClaims(token, &p, func(t *jwt.Token) (any, error) {
		if _, shared := t.Method.(*jwt.SigningMethodHMAC); shared {
			return v.secret, nil
		}
		return v.keys.find(ctx, t)
	})
	if err != nil {
		return nil, explain(err)
	}
	return p.claims(), nil
}

// explain puts expiry last, because a client answers that one by refreshing.
func explain(err error) error {
	switch {
	case errors.Is(err, errKeysUnknown):
		return errKeysUnknown
	case errors.Is(err, jwt.ErrTokenMalformed):
		return refusal("the token is malformed")
	case errors.Is(err, jwt.ErrTokenInvalidIssuer), errors.Is(err, jwt.ErrTokenInvalidAudience), errors.Is(err, jwt.ErrTokenRequiredClaimMissing):
		return refusal("the token is for another issuer or audience")
	case errors.Is(err, jwt.ErrTokenNotValidYet):
		return refusal("the token is not valid yet")
	case errors.Is(err, jwt.ErrTokenExpired):
		return ErrExpired
	default:
		return refusal("the token's signature is wrong, or its key is unknown")
	}
}
