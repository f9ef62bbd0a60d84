package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/sync/errgroup"
)

// serve runs a peer with the timeouts that any production server has.
func serve(addr string, handler http.Handler) error {
	server := &http.Server{
		Addr: addr, Handler: handler,
		ReadHeaderTimeout: 2 * time.Second, ReadTimeout: 5 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: time.Minute,
	}
	return server.ListenAndServe()
}

// bytesHandler answers with the JSON that build returns within two seconds.
func bytesHandler(build func(context.Context, *http.Request) ([]byte, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
		defer cancel()
		body, err := build(ctx, r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body) // wrk counts what goes missing
	}
}

func jsonHandler[T any](build func(context.Context, *http.Request) (T, error)) http.HandlerFunc {
	return bytesHandler(func(ctx context.Context, r *http.Request) ([]byte, error) {
		value, err := build(ctx, r)
		if err != nil {
			return nil, err
		}
		return json.Marshal(value)
	})
}

// page is an answer with one part.
type page[T any] struct {
	A T `json:"a"`
}

type httpPeer struct {
	backend string
	client  *http.Client
}

func serveHTTPPeer(args []string) error {
	transport := &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
	p := httpPeer{"http://" + args[1], &http.Client{Transport: transport}}
	reverse := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: args[1]})
	reverse.Transport, reverse.BufferPool = transport, new(bufferPool)
	mux := http.NewServeMux()
	mux.Handle("GET /parts/{file}", jsonHandler(p.textbook))
	mux.Handle("GET /pick/{file}", jsonHandler(p.pick))
	mux.Handle("GET /jwt/{file}", jsonHandler(p.withToken))
	mux.Handle("GET /{file}", reverse)
	return serve(args[0], mux)
}

func getJSON[T any](ctx context.Context, p httpPeer, target string) (value T, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.backend+target, nil)
	if err != nil {
		return value, err
	}
	response, err := p.client.Do(request)
	if err != nil {
		return value, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return value, fmt.Errorf("status %d: %w", response.StatusCode, err)
	}
	err = json.Unmarshal(body, &value)
	return value, err
}

// textbook fans out, decodes each part to `any`, and encodes them again.
func (p httpPeer) textbook(ctx context.Context, r *http.Request) (map[string]any, error) {
	group, ctx := errgroup.WithContext(ctx)
	var parts [3]any
	for i := range parts {
		group.Go(func() (err error) {
			parts[i], err = getJSON[any](ctx, p, "/"+url.PathEscape(r.PathValue("file")))
			return err
		})
	}
	err := group.Wait()
	return map[string]any{"a": parts[0], "b": parts[1], "c": parts[2]}, err
}

type pickedList struct {
	Items []struct {
		ID    int64 `json:"id"`
		Owner struct {
			Name string `json:"name"`
		} `json:"owner"`
		Title string `json:"title"`
	} `json:"items"`
}

func (p httpPeer) pick(ctx context.Context, r *http.Request) (page[pickedList], error) {
	list, err := getJSON[pickedList](ctx, p, "/"+url.PathEscape(r.PathValue("file")))
	return page[pickedList]{list}, err
}

var tokenParser = jwt.NewParser(jwt.WithValidMethods([]string{"HS256"}))

func (p httpPeer) withToken(ctx context.Context, r *http.Request) (page[json.RawMessage], error) {
	var claims jwt.RegisteredClaims
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	if _, err := tokenParser.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return []byte(secret), nil }); err != nil {
		return page[json.RawMessage]{}, err
	}
	raw, err := getJSON[json.RawMessage](ctx, p, "/"+url.PathEscape(r.PathValue("file"))+"?user="+url.QueryEscape(claims.Subject))
	return page[json.RawMessage]{raw}, err
}

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[32 << 10]byte); ok {
		return buffer[:]
	}
	return make([]byte, 32<<10)
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[32 << 10]byte)(buffer)) }
