package guardprom_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardprom"
)

func Example() {
	collector, registry := guardprom.NewCollector(), prometheus.NewRegistry()
	registry.MustRegister(collector)

	users, err := guard.New(guard.Config{Name: "users"})
	if err != nil {
		log.Print(err)
		return
	}
	remove := collector.Add(users)
	defer remove()
	_ = users.Do(context.Background(), func(context.Context) error { return nil })

	answer := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(answer.Body.String()) {
		if strings.Contains(line, `outcome="ok"`) {
			fmt.Print(line)
		}
	}
	// Output:
	// weir_guard_attempts_total{class="batch",dependency="users",outcome="ok"} 0
	// weir_guard_attempts_total{class="online",dependency="users",outcome="ok"} 1
}
