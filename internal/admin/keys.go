package admin

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirproject/weir/guard/guardsql"
	"github.com/weirproject/weir/internal/cluster"
	"github.com/weirproject/weir/internal/store"
)

// Scope is what a key may do.
type Scope string

// The scopes.
const (
	ScopeLinks      Scope = "links"      // manage short links
	ScopePublish    Scope = "publish"    // the push server API
	ScopeDeliveries Scope = "deliveries" // hand in and manage deliveries
	ScopeRead       Scope = "read"       // every GET outside ScopeAdmin
	ScopeAdmin      Scope = "admin"      // everything
)

const (
	keyHeader = "X-API-Key"
	keysTopic = "keys"
	// rootName stands for admin.key in the record of who changed what.
	rootName = "root"
	maxKeys  = 1000
)

// Schema holds the keys.
var Schema = store.Schema{Name: "admin", Versions: [][]string{{
	`CREATE TABLE admin_keys (
		name       {{id 64}} NOT NULL PRIMARY KEY,
		hash       {{bytes 32}} NOT NULL,
		scopes     {{id 255}} NOT NULL,
		created_at BIGINT NOT NULL,
		created_by {{id 64}} NOT NULL
	)`,
}}}

// Key describes a key. Only its hash is kept.
type Key struct {
	Name      string    `json:"name"`
	Scopes    []Scope   `json:"scopes"`
	CreatedAt time.Time `json:"created_at"`
	CreatedBy string    `json:"created_by"`

	hash keyHash
}

func (k *Key) allows(scope Scope, method string) bool {
	if slices.Contains(k.Scopes, ScopeAdmin) || slices.Contains(k.Scopes, scope) {
		return true
	}
	return scope != ScopeAdmin && (method == http.MethodGet || method == http.MethodHead) && slices.Contains(k.Scopes, ScopeRead)
}

// keyHash needs no salt or stretching: keys are long and random. Looking one up
// by its hash also tells a timing attack nothing.
type keyHash [sha256.Size]byte

func hashKey(secret string) keyHash { return sha256.Sum256([]byte(secret)) }

// Keys holds every key in memory, so a call costs no query and the API stays
// open while the database is down.
type Keys struct {
	db      *store.DB
	changes *cluster.Changes
	root    keyHash

	loading sync.Mutex
	byHash  atomic.Pointer[map[keyHash]*Key]
}

// OpenKeys loads the stored keys and follows their changes. root may do everything.
func OpenKeys(ctx context.Context, db *store.DB, changes *cluster.Changes, root string) (*Keys, error) {
	k := &Keys{db: db, changes: changes, root: hashKey(root)}
	changes.SubscribeReload(keysTopic, k.load)
	return k, k.load(ctx)
}

func (k *Keys) load(ctx context.Context) error {
	k.loading.Lock()
	defer k.loading.Unlock()
	byHash := map[keyHash]*Key{k.root: {Name: rootName, Scopes: []Scope{ScopeAdmin}, hash: k.root}}
	err := store.Each(ctx, k.db, `SELECT name, hash, scopes, created_at, created_by FROM admin_keys`, nil, func(row store.Row) error {
		var (
			key     Key
			hash    []byte
			scopes  string
			created int64
		)
		if err := row.Scan(&key.Name, &hash, &scopes, &created, &key.CreatedBy); err != nil {
			return err
		}
		key.CreatedAt = time.UnixMilli(created).UTC()
		for scope := range strings.FieldsSeq(scopes) {
			key.Scopes = append(key.Scopes, Scope(scope))
		}
		copy(key.hash[:], hash)
		byHash[key.hash] = &key
		return nil
	})
	if err == nil {
		k.byHash.Store(&byHash)
	}
	return err
}

func (k *Keys) find(secret string) *Key {
	if secret == "" {
		return nil
	}
	return (*k.byHash.Load())[hashKey(secret)]
}

// of returns the key that r presents, or has signed in with, or nil.
func (k *Keys) of(r *http.Request) *Key {
	if secret := presentedKey(r); secret != "" {
		return k.find(secret)
	}
	return k.fromSession(r)
}

// IsValid reports whether r carries a key with the scope.
func (k *Keys) IsValid(r *http.Request, scope Scope) bool {
	key := k.of(r)
	return key != nil && key.allows(scope, r.Method)
}

func presentedKey(r *http.Request) string {
	if key := r.Header["X-Api-Key"]; len(key) > 0 {
		return key[0]
	}
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") || strings.EqualFold(scheme, "apikey") {
		return strings.TrimSpace(key)
	}
	return ""
}

func (k *Keys) list() []Key {
	keys := []Key{}
	for hash, key := range *k.byHash.Load() {
		if hash != k.root {
			keys = append(keys, *key)
		}
	}
	slices.SortFunc(keys, func(a, b Key) int { return strings.Compare(a.Name, b.Name) })
	return keys
}

// add stores a new key and returns its secret.
func (k *Keys) add(ctx context.Context, key Key) (string, error) {
	if key.Name == rootName {
		return "", Conflict("the name %q stands for admin.key", rootName)
	}
	if len(*k.byHash.Load()) > maxKeys {
		return "", Conflict("there are already %d keys; revoke some", maxKeys)
	}
	secret := "weir_" + rand.Text() + rand.Text()
	hash := hashKey(secret)
	scopes := make([]string, len(key.Scopes))
	for i, scope := range key.Scopes {
		scopes[i] = string(scope)
	}
	err := k.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		_, err := tx.Exec(ctx, `INSERT INTO admin_keys (name, hash, scopes, created_at, created_by) VALUES (?, ?, ?, ?, ?)`,
			key.Name, hash[:], strings.Join(scopes, " "), key.CreatedAt.UnixMilli(), key.CreatedBy)
		if err != nil {
			return err
		}
		return k.changes.Append(ctx, tx, keysTopic, key.Name)
	})
	if guardsql.IsDuplicate(err) {
		return "", Conflict("a key named %q exists", key.Name)
	}
	return secret, err
}

func (k *Keys) revoke(ctx context.Context, name string) error {
	return k.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		deleted, err := tx.Exec(ctx, `DELETE FROM admin_keys WHERE name = ?`, name)
		if err != nil {
			return err
		}
		if deleted == 0 {
			return NotFound("no key is named %q", name)
		}
		return k.changes.Append(ctx, tx, keysTopic, name)
	})
}
