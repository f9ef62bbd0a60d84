package drain_test

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/weirproject/weir/guard/drain"
)

func Example() {
	drainer := &drain.Drainer{Delay: 10 * time.Millisecond, Grace: 10 * time.Second}

	mux := http.NewServeMux()
	mux.Handle("GET /readyz", drainer)
	drainer.AddHTTPServer("api", &http.Server{Handler: mux, ReadHeaderTimeout: 2 * time.Second})
	drainer.AddFlush("counters", func(context.Context) error {
		fmt.Println("counters flushed")
		return nil
	})

	// A program starts its server here, then waits for signal.NotifyContext.
	fmt.Println("ready:", drainer.Ready())
	err := drainer.Drain(context.Background())
	fmt.Println("ready:", drainer.Ready(), "error:", err)
	// Output:
	// ready: true
	// counters flushed
	// ready: false error: <nil>
}
