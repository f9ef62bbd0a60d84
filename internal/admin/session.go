package admin

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A console session is a cookie that scripts cannot read plus a token that only
// the console's origin holds; neither opens anything alone. That stops forged
// requests, and also a listener on another port of the host, which is sent the
// cookie too. Both are signed, not stored, so they work on every node and with
// the database down, and end when their key is revoked.
const (
	sessionCookie   = "weir_session"
	tokenHeader     = "X-CSRF-Token"
	sessionLifetime = 12 * time.Hour
)

// Session is the answer to a sign-in.
type Session struct {
	Key
	Token string `json:"csrf_token"`
}

// sign binds a session's claim, "expiry:name", to its key and to admin.key.
func (k *Keys) sign(purpose, claim string, key *Key) string {
	mac := hmac.New(sha256.New, k.root[:])
	fmt.Fprintf(mac, "%s\n%s\n%x", purpose, claim, key.hash)
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (k *Keys) fromSession(r *http.Request) *Key {
	cookie, err := r.Cookie(sessionCookie)
	if err != nil {
		return nil
	}
	signature, claim, _ := strings.Cut(cookie.Value, ":")
	expiry, name, _ := strings.Cut(claim, ":")
	if seconds, err := strconv.ParseInt(expiry, 10, 64); err != nil || time.Now().Unix() >= seconds {
		return nil
	}
	for _, key := range *k.byHash.Load() {
		if key.Name == name &&
			hmac.Equal([]byte(signature), []byte(k.sign("cookie", claim, key))) &&
			hmac.Equal([]byte(r.Header.Get(tokenHeader)), []byte(k.sign("token", claim, key))) {
			return key
		}
	}
	return nil
}

func (k *Keys) registerSessions(a *API) {
	a.mux.HandleFunc("POST /api/session", func(w http.ResponseWriter, r *http.Request) {
		key := k.find(presentedKey(r)) // not a session, which could then prolong itself
		if key == nil {
			unauthenticated(w)
			return
		}
		claim := fmt.Sprintf("%d:%s", time.Now().Add(sessionLifetime).Unix(), key.Name)
		setSession(w, r, k.sign("cookie", claim, key)+":"+claim, sessionLifetime)
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(Session{*key, k.sign("token", claim, key)}) // a client that left cannot be told
	})
	a.mux.HandleFunc("DELETE /api/session", func(w http.ResponseWriter, r *http.Request) {
		setSession(w, r, "", -time.Second)
		w.WriteHeader(http.StatusNoContent)
	})
}

func setSession(w http.ResponseWriter, r *http.Request, value string, lifetime time.Duration) {
	w.Header().Set("Cache-Control", "no-store")
	http.SetCookie(w, &http.Cookie{
		Name: sessionCookie, Value: value, Path: "/api/", MaxAge: int(lifetime.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	})
}
