package links

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"log"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"

	"github.com/weirproject/weir/internal/links/link"
)

var textbookSchema = []string{
	`CREATE TABLE links (id BIGINT AUTO_INCREMENT PRIMARY KEY, code VARBINARY(16) NOT NULL UNIQUE, url VARCHAR(2048) NOT NULL,
		created_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP)`,
	`CREATE TABLE clicks (code VARBINARY(16) PRIMARY KEY, clicks BIGINT NOT NULL)`,
}

var background = context.Background()

func redisKey(code string) string { return "link:" + code }

// textbook is the design that system-design guides give: net/http, an LRU,
// Redis, MySQL, and click totals through a channel. It keeps no statistics.
type textbook struct {
	local  *lru.Cache[string, string]
	redis  *redis.Client
	db     *sql.DB
	loads  singleflight.Group
	clicks chan string
}

// serveTextbook takes its address, MariaDB's DSN and Redis's address.
func serveTextbook(args []string) error {
	const pool = 64
	settings, err := mysql.ParseDSN(args[1])
	if err != nil {
		return err
	}
	settings.InterpolateParams = true
	connector, err := mysql.NewConnector(settings)
	if err != nil {
		return err
	}
	t := &textbook{db: sql.OpenDB(connector), redis: redis.NewClient(&redis.Options{Addr: args[2], PoolSize: pool}), clicks: make(chan string, 1<<16)}
	t.db.SetMaxOpenConns(pool)
	t.db.SetMaxIdleConns(pool)
	if t.local, err = lru.New[string, string](100_000); err != nil {
		return err
	}
	go t.countClicks()
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{code}", t.redirect)
	mux.HandleFunc("POST /api/links", t.create)
	server := http.Server{Addr: args[0], Handler: mux, ReadHeaderTimeout: 2 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	return server.ListenAndServe()
}

func (t *textbook) redirect(w http.ResponseWriter, r *http.Request) {
	code := r.PathValue("code")
	url, ok := t.local.Get(code)
	if !ok {
		loaded, err, _ := t.loads.Do(code, func() (any, error) { return t.load(code) })
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		url = loaded.(string)
	}
	if url == "" {
		http.NotFound(w, r)
		return
	}
	select {
	case t.clicks <- code:
	default: // it drops a click rather than wait
	}
	w.Header().Set("Location", url)
	w.WriteHeader(http.StatusFound)
}

// load caches an unknown code in Redis as "", for a minute.
func (t *textbook) load(code string) (string, error) {
	url, err := t.redis.Get(background, redisKey(code)).Result()
	if errors.Is(err, redis.Nil) {
		lifetime := 24 * time.Hour
		if err = t.db.QueryRow(`SELECT url FROM links WHERE code = ?`, code).Scan(&url); errors.Is(err, sql.ErrNoRows) {
			err, lifetime = nil, time.Minute
		}
		if err == nil {
			err = t.redis.Set(background, redisKey(code), url, lifetime).Err()
		}
	}
	if url != "" {
		t.local.Add(code, url)
	}
	return url, err
}

func (t *textbook) countClicks() {
	counts, tick := map[string]int{}, time.Tick(time.Second)
	for {
		select {
		case code := <-t.clicks:
			counts[code]++
		case <-tick:
			for codes := range slices.Chunk(slices.Collect(maps.Keys(counts)), 1000) {
				var args []any
				for _, code := range codes {
					args = append(args, code, counts[code])
				}
				rows := strings.Repeat(",(?,?)", len(codes))[1:]
				if _, err := t.db.Exec(`INSERT INTO clicks VALUES `+rows+` ON DUPLICATE KEY UPDATE clicks = clicks + VALUES(clicks)`, args...); err != nil {
					log.Print(err)
				}
			}
			clear(counts)
		}
	}
}

func (t *textbook) create(w http.ResponseWriter, r *http.Request) {
	var made struct {
		URL  string `json:"url"`
		Code string `json:"code"`
	}
	if err := json.NewDecoder(r.Body).Decode(&made); err != nil || !strings.HasPrefix(made.URL, "http") {
		http.Error(w, "bad request", http.StatusBadRequest)
		return
	}
	var err error
	for range 5 {
		made.Code = link.RandomCode()
		if _, err = t.db.Exec(`INSERT INTO links (code, url) VALUES (?, ?)`, made.Code, made.URL); err == nil {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusCreated)
			_ = json.NewEncoder(w).Encode(made) // the load checks the answer
			return
		}
	}
	http.Error(w, err.Error(), http.StatusServiceUnavailable)
}
