// Package console is the web console at the admin listener's /, and the
// overview that it and `weir status` show.
package console

import (
	"context"
	"embed"
	"io/fs"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/cluster"
)

//go:embed static
var embedded embed.FS

// contentPolicy lets no markup be made from a string, and nothing load from elsewhere.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Register adds the console's pages and the overview to the admin API.
func Register(api *admin.API, members *cluster.Members) {
	static, _ := fs.Sub(embedded, "static") // the name is valid
	files := http.FileServerFS(static)
	page := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-cache")
		files.ServeHTTP(w, r)
	})
	api.HandleOpen("GET /{$}", page)
	api.HandleOpen("GET /console/", http.StripPrefix("/console", page))

	window := &window{list: members.List}
	admin.Register(api, admin.ScopeRead, huma.Operation{
		OperationID: "get-overview", Method: http.MethodGet, Path: "/api/overview", Tags: []string{"node"},
		Summary: "Show the last seconds of traffic and of each dependency, over all nodes",
	}, func(ctx context.Context, _ *struct{}) (*admin.Body[Overview], error) {
		return &admin.Body[Overview]{Body: window.overview(ctx)}, nil
	})
}
