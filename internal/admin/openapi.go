package admin

import (
	"encoding/json"
	"net/http"
	"sync"
)

// serveOpenAPI stands in for huma's own handlers, which fill their caches
// without a lock, for callers who need no key.
func (a *API) serveOpenAPI() {
	spec := a.huma.OpenAPI()
	for _, form := range []struct {
		suffix, mediaType string
		render            func() ([]byte, error)
	}{
		{".json", "application/openapi+json", func() ([]byte, error) { return json.Marshal(spec) }},
		{".yaml", "application/openapi+yaml", spec.YAML},
		{"-3.0.json", "application/openapi+json", spec.Downgrade},
	} {
		render := sync.OnceValues(form.render)
		a.mux.HandleFunc("GET /api/openapi"+form.suffix, func(w http.ResponseWriter, _ *http.Request) {
			text, err := render()
			if err != nil {
				explain("openapi", err).Write(w)
				return
			}
			w.Header().Set("Content-Type", form.mediaType)
			_, _ = w.Write(text) // a client that left cannot be told
		})
	}
}
