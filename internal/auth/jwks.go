package auth

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/sync/singleflight"
)

const (
	jwksTimeout = 2 * time.Second
	jwksRefresh = 5 * time.Minute
	// fetchSpacing bounds the fetches that tokens with an unknown key id can cause.
	fetchSpacing = time.Second
)

// keySet is a provider's public keys. It fetches them again on a timer, and
// when a token names one it lacks, which is how a rotation first shows.
//
// keyfunc can do that too, but under the deadline of the token's request, so a
// provider that is slower than a route's budget would never be heard.
type keySet struct {
	url  string
	life context.Context
	keys atomic.Pointer[keyfunc.Keyfunc] // nil until a fetch succeeds

	fetches singleflight.Group
	fetched time.Time // the running fetch's alone
}

func newKeySet(ctx context.Context, url string) *keySet {
	s := &keySet{url: url, life: ctx}
	<-s.refresh()
	go func() {
		for tick := time.Tick(jwksRefresh); ; {
			select {
			case <-tick:
				<-s.refresh()
			case <-ctx.Done():
				return
			}
		}
	}()
	return s
}

// refresh joins the fetch under way, or starts one unless the last has just ended.
func (s *keySet) refresh() <-chan singleflight.Result {
	return s.fetches.DoChan("", func() (any, error) {
		if time.Since(s.fetched) >= fetchSpacing {
			if err := s.fetch(); err != nil && s.life.Err() == nil {
				slog.Warn("cannot fetch auth.jwks", "error", err)
			}
			s.fetched = time.Now()
		}
		return nil, nil
	})
}

func (s *keySet) fetch() error {
	storage, err := jwkset.NewStorageFromHTTP(s.url, jwkset.HTTPClientStorageOptions{Ctx: s.life, HTTPTimeout: jwksTimeout})
	if err != nil {
		return err
	}
	keys, err := keyfunc.New(keyfunc.Options{Storage: storage})
	if err == nil {
		s.keys.Store(&keys)
	}
	return err
}

func (s *keySet) find(ctx context.Context, token *jwt.Token) (any, error) {
	key, err := s.lookUp(token)
	if !errors.Is(err, errKeysUnknown) && !errors.Is(err, jwkset.ErrKeyNotFound) {
		return key, err
	}
	select {
	case <-s.refresh():
		return s.lookUp(token)
	case <-ctx.Done():
		return nil, errKeysUnknown
	}
}

func (s *keySet) lookUp(token *jwt.Token) (any, error) {
	keys := s.keys.Load()
	if keys == nil {
		return nil, errKeysUnknown
	}
	return (*keys).Keyfunc(token)
}
