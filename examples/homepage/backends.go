package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weirproject/weir/examples/homepage/recspb"
)

// The states of a backend.
const (
	healthy = "healthy"
	slow    = "slow"
	broken  = "broken"
)

// health is a network backend's state.
type health struct{ state atomic.Value }

func (h *health) set(state string) error {
	h.state.Store(state)
	return nil
}

// works dawdles if the backend is slow, and reports whether it is to answer.
func (h *health) works(ctx context.Context) bool {
	if h.state.Load() == slow {
		select {
		case <-time.After(2 * time.Second):
		case <-ctx.Done():
		}
	}
	return h.state.Load() != broken
}

type backends struct {
	env                 map[string]string // what weir.yaml reads
	db                  *database
	cache, videos, recs health

	stops   []func()
	serving sync.WaitGroup
}

func startBackends(dir string) (*backends, error) {
	file := filepath.Join(dir, "users.db")
	db, err := createDatabase(file)
	cache, cacheErr := net.Listen("tcp", "127.0.0.1:0")
	videos, videosErr := net.Listen("tcp", "127.0.0.1:0")
	recs, recsErr := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(err, cacheErr, videosErr, recsErr); err != nil {
		return nil, err
	}
	b := &backends{db: db, env: map[string]string{
		"DB_FILE": file, "REDIS_URL": "redis://" + cache.Addr().String(),
		"VIDEOS_URL": "http://" + videos.Addr().String(), "RECS_ADDR": recs.Addr().String(),
	}}
	b.serveHTTP(videos, http.HandlerFunc(b.video))

	recsServer := recspb.NewServer(b.recommend)
	b.serving.Go(func() { _ = recsServer.Serve(recs) }) // until Stop

	ctx, stopCache := context.WithCancel(context.Background())
	b.serving.Go(func() { serveCounters(ctx, cache, &b.cache) })
	b.stops = append(b.stops, recsServer.Stop, stopCache, db.close)
	return b, nil
}

func (b *backends) serveHTTP(listener net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Second}
	b.serving.Go(func() { _ = server.Serve(listener) }) // until Close
	b.stops = append(b.stops, func() { server.Close() })
}

func (b *backends) close() {
	for _, stop := range b.stops {
		stop()
	}
	b.serving.Wait()
}

func (b *backends) video(w http.ResponseWriter, r *http.Request) {
	if !b.videos.works(r.Context()) {
		http.Error(w, "broken on purpose", http.StatusInternalServerError)
		return
	}
	fmt.Fprint(w, `{"id": 7, "title": "How weirs work", "owner": {"name": "Rivers", "email": "rivers@example.com"}, "revenue": 1200}`)
}

func (b *backends) recommend(ctx context.Context, request *recspb.ForUserRequest) (*recspb.ForUserResponse, error) {
	if !b.recs.works(ctx) {
		return nil, status.Error(codes.Internal, "broken on purpose")
	}
	return &recspb.ForUserResponse{Videos: []*recspb.Video{{Id: 8, Title: "Picked for user " + request.UserId, Score: 0.9}}}, nil
}

// control takes requests such as POST /recs/slow.
func (b *backends) control() http.Handler {
	setters := map[string]func(string) error{"db": b.db.set, "cache": b.cache.set, "videos": b.videos.set, "recs": b.recs.set}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{backend}/{state}", func(w http.ResponseWriter, r *http.Request) {
		set, state := setters[r.PathValue("backend")], r.PathValue("state")
		if set == nil || state != healthy && state != slow && state != broken {
			http.Error(w, "try /{db,cache,videos,recs}/{healthy,slow,broken}", http.StatusNotFound)
		} else if err := set(state); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		} else {
			fmt.Fprintf(w, "%s is %s\n", r.PathValue("backend"), state)
		}
	})
	return mux
}
