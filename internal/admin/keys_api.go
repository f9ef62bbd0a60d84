package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
)

// KeyRequest asks for a new key.
type KeyRequest struct {
	Name   string  `json:"name" pattern:"^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$" patternDescription:"1 to 64 letters, digits and . _ @ -"`
	Scopes []Scope `json:"scopes" nullable:"false" minItems:"1" uniqueItems:"true" enum:"links,publish,deliveries,read,admin"`
}

// NewKey is a key together with its secret, which is shown only once.
type NewKey struct {
	Key
	Secret string `json:"key"`
}

// KeyList is every stored key.
type KeyList struct {
	Keys []Key `json:"keys"`
}

func (k *Keys) register(a *API) {
	tags := []string{"keys"}
	Register(a, ScopeAdmin, huma.Operation{
		OperationID: "add-key", Method: http.MethodPost, Path: "/api/keys", Tags: tags,
		Summary: "Make a key", DefaultStatus: http.StatusCreated,
	}, func(ctx context.Context, in *Body[KeyRequest]) (*Body[NewKey], error) {
		key := Key{Name: in.Body.Name, Scopes: in.Body.Scopes, CreatedAt: time.Now().UTC().Truncate(time.Millisecond), CreatedBy: Caller(ctx)}
		secret, err := k.add(ctx, key)
		return &Body[NewKey]{NewKey{key, secret}}, err
	})
	Register(a, ScopeAdmin, huma.Operation{
		OperationID: "list-keys", Method: http.MethodGet, Path: "/api/keys", Tags: tags, Summary: "List the keys",
	}, func(context.Context, *struct{}) (*Body[KeyList], error) {
		return &Body[KeyList]{KeyList{k.list()}}, nil
	})
	Register(a, ScopeAdmin, huma.Operation{
		OperationID: "revoke-key", Method: http.MethodDelete, Path: "/api/keys/{name}", Tags: tags, Summary: "Revoke a key",
	}, func(ctx context.Context, in *struct {
		Name string `path:"name"`
	}) (*struct{}, error) {
		return nil, k.revoke(ctx, in.Name)
	})
}
