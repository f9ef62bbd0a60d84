package auth

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/testbed"
)

var shared = Config{Secret: strings.Repeat("s", 32)}

func verifier(t testing.TB, cfg Config) *Verifier {
	v, err := NewVerifier(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func sign(t testing.TB, cfg Config, grant Grant) string {
	token, err := Sign(cfg, grant)
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func TestClaimsKeepTheirDigits(t *testing.T) {
	const large = "9007199254740993"
	token := sign(t, shared, Grant{Extra: map[string]json.RawMessage{"sub": []byte(large), "org": []byte(large)}})
	claims, err := verifier(t, shared).Login(t.Context(), token)
	if err != nil || claims.Subject != large || !strings.Contains(string(claims.Raw), `"org":`+large) {
		t.Errorf("got %+v, %v", claims, err)
	}
}

func TestBadLoginsAreRefusedWithTheirCause(t *testing.T) {
	cfg := Config{Secret: shared.Secret, Audience: "app"}
	unsigned, _ := jwt.NewWithClaims(jwt.SigningMethodNone, jwt.MapClaims{"sub": "1", "aud": "app"}).SignedString(jwt.UnsafeAllowNoneSignatureType)
	forger := Config{Secret: strings.Repeat("x", 32), Audience: "app"}
	for token, want := range map[string]string{
		"":                                   "malformed",
		strings.Repeat("a", MaxTokenBytes+1): "longer than",
		unsigned:                             "signature",
		sign(t, forger, Grant{User: "1"}):    "signature",
		sign(t, forger, Grant{User: "1", Lifetime: -time.Hour}): "signature",
		sign(t, shared, Grant{User: "1"}):                       "audience",
		sign(t, cfg, Grant{User: "1", Lifetime: -time.Hour}):    "expired",
		sign(t, cfg, Grant{User: "1", Channel: "room:1"}):       "not a login",
	} {
		_, err := verifier(t, cfg).CachedLogin(t.Context(), token)
		if guard.OutcomeOf(err) != guard.Unauthenticated || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := verifier(t, cfg).Subscription(t.Context(), sign(t, cfg, Grant{User: "1"})); err == nil {
		t.Error("a login passed as a subscription token")
	}
}

func TestACachedLoginStillExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, token := verifier(t, shared), sign(t, shared, Grant{User: "1", Lifetime: 10 * time.Second})
		_, fresh := v.CachedLogin(t.Context(), token)
		<-time.After(11 * time.Second)
		if _, old := v.CachedLogin(t.Context(), token); fresh != nil || !errors.Is(old, ErrExpired) {
			t.Errorf("got %v, then %v", fresh, old)
		}
	})
}

func TestKeysFollowTheProviderThroughAnOutageAndARotation(t *testing.T) {
	var published atomic.Pointer[string]
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if keys := published.Load(); keys != nil {
			fmt.Fprint(w, *keys)
		} else {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer provider.Close()
	newKey := func(id string) (jwks *string, token string) {
		public, private, _ := ed25519.GenerateKey(nil)
		unsigned := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{"sub": id, "iss": "provider", "aud": "app"})
		unsigned.Header["kid"] = id
		token, _ = unsigned.SignedString(private)
		return new(fmt.Sprintf(`{"keys":[{"kty":"OKP","crv":"Ed25519","kid":%q,"x":%q}]}`, id, base64.RawURLEncoding.EncodeToString(public))), token
	}
	v := verifier(t, Config{JWKS: provider.URL, Issuer: "provider", Audience: "app"})
	outcome := func(token string) guard.Outcome {
		_, err := v.Login(t.Context(), token)
		return guard.OutcomeOf(err)
	}
	oldKeys, oldToken := newKey("old")
	newKeys, newToken := newKey("new")
	if got := outcome(oldToken); got != guard.DependencyUnavailable {
		t.Errorf("with the provider down: %s", got)
	}
	published.Store(oldKeys)
	testbed.Eventually(t, "the first key", func() bool { return outcome(oldToken) == guard.OK })
	published.Store(newKeys)
	over, cancel := context.WithCancel(t.Context())
	cancel()
	testbed.Eventually(t, "the rotated key, although no request has time for the fetch", func() bool {
		_, err := v.Login(over, newToken)
		return err == nil
	})
	emptySecret, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"iss": "provider", "aud": "app"}).SignedString([]byte{})
	if a, b := outcome(oldToken), outcome(emptySecret); a != guard.Unauthenticated || b != guard.Unauthenticated {
		t.Errorf("the withdrawn key: %s; an empty secret: %s", a, b)
	}
}

func FuzzLogin(f *testing.F) {
	f.Add(`{"sub":"1"}`)
	f.Add(`{"sub":1,"sub":2,"exp":1e99}`)
	v := verifier(f, shared)
	f.Fuzz(func(t *testing.T, claims string) {
		encode := base64.RawURLEncoding.EncodeToString
		text := encode([]byte(`{"alg":"HS256"}`)) + "." + encode([]byte(claims))
		signature, _ := jwt.SigningMethodHS256.Sign(text, []byte(shared.Secret))
		got, err := v.Login(t.Context(), text+"."+encode(signature))
		if err == nil && !json.Valid(got.Raw) || err != nil && guard.OutcomeOf(err) != guard.Unauthenticated {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
