package telemetry

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestOffLoopbackOnlyProfilesNeedAKey(t *testing.T) {
	cfg := DefaultDiagnosticsConfig()
	cfg.MoveTo("0.0.0.0")
	for _, c := range []struct {
		path   string
		hasKey bool
		want   int
	}{
		{"/healthz", false, http.StatusOK}, {"/metrics", false, http.StatusOK}, {"/debug/pprof/heap", true, http.StatusOK},
		{"/debug/pprof/heap", false, http.StatusUnauthorized}, {"/debug/pprof/profile", false, http.StatusUnauthorized},
	} {
		answer := httptest.NewRecorder()
		NewDiagnostics(cfg, NewRegistry("test"), http.NotFoundHandler(), func(*http.Request) bool { return c.hasKey }).
			ServeHTTP(answer, httptest.NewRequest(http.MethodGet, c.path, nil))
		if answer.Code != c.want {
			t.Errorf("%+v: got %d", c, answer.Code)
		}
	}
}
