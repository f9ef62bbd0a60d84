package push

import (
	"bufio"
	"fmt"
	"iter"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/testbed"
)

const (
	publishRate = 5000
	clickRate   = 5000
	pipelined   = 25 // clicks sent together, which keeps the load generator light
	callers     = 128
)

var (
	p50   = harness.Metric{Name: "p50 ms"}
	folds = harness.Metric{Name: "folds", HigherIsBetter: true}
)

// publishLatency times durable publishes on SQLite, whose one writer they share with the clicks.
func publishLatency(b *harness.B) {
	channels, links := b.Scaled(storedChannels), b.Scaled(50_000)
	s, _ := startFilled(b, false, channels, testbed.WeirOptions{Services: []string{"links"}})
	var table strings.Builder
	table.WriteString("code,url\n")
	for i := range links {
		fmt.Fprintf(&table, "c%d,https://example.com/%d\n", i, i)
	}
	if answer := s.weir.Call(http.MethodPost, "/api/links:import", table.String(), "Content-Type", "text/csv"); answer.Status != http.StatusOK {
		b.Fatalf("import: %d %s", answer.Status, answer.Body)
	}

	contender := func(perCall int) harness.Contender {
		return harness.Contender{Name: strconv.Itoa(perCall) + " a call", Round: func(b *harness.B) harness.Sample {
			b.ProfileWeir(s.weir)
			before := s.weir.Metric("weir_links_click_folds_total")
			var loads errgroup.Group
			var took []time.Duration
			loads.Go(func() error { return click(s.weir.Links, links, b.Duration) })
			loads.Go(func() (err error) { took, err = publishOnTime(s, channels, perCall, b.Duration); return err })
			b.Must(loads.Wait())
			return harness.Sample{
				p50: harness.Millis(harness.Percentile(took, 50)), harness.P99: harness.Millis(harness.Percentile(took, 99)),
				folds: s.weir.Metric("weir_links_click_folds_total") - before,
			}
		}}
	}
	one, many := contender(1), contender(10)
	results := b.Compare(one, many)
	harness.AtMost("p99 ms of a publish, "+one.Name, results.Median(one.Name, harness.P99), 10)
	harness.AtMost("p99 ms of a publish, "+many.Name, results.Median(many.Name, harness.P99), 10)
}

// onTime yields the moments at which something is due, each once it has come.
func onTime(perSecond int, duration time.Duration) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		began := time.Now()
		for n := range int(duration.Seconds() * float64(perSecond)) {
			due := began.Add(time.Duration(n) * time.Second / time.Duration(perSecond))
			if time.Sleep(time.Until(due)); !yield(due) {
				return
			}
		}
	}
}

// publishOnTime measures from when a call was due, so a stall counts for every call that it holds up.
func publishOnTime(s *server, channels, perCall int, duration time.Duration) (took []time.Duration, err error) {
	var calls errgroup.Group
	var mu sync.Mutex
	calls.SetLimit(callers)
	for due := range onTime(publishRate/perCall, duration) {
		calls.Go(func() error {
			call := make([]message, perCall)
			for i := range call {
				call[i].channel = "user#" + strconv.Itoa(firstUser+rand.IntN(channels))
			}
			err := s.publish(due, call...)
			mu.Lock()
			defer mu.Unlock()
			took = append(took, time.Since(due))
			return err
		})
	}
	err = calls.Wait()
	return took, err
}

func click(addr string, links int, duration time.Duration) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	answers := bufio.NewReader(conn)
	for range onTime(clickRate/pipelined, duration) {
		var requests []byte
		for range pipelined {
			requests = fmt.Appendf(requests, "GET /c%d HTTP/1.1\r\nHost: x\r\nUser-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:130.0) Gecko/20100101 Firefox/130.0\r\n\r\n", rand.IntN(links))
		}
		if _, err := conn.Write(requests); err != nil {
			return err
		}
		for range pipelined {
			answer, err := http.ReadResponse(answers, nil)
			if err != nil {
				return err
			}
			if answer.Body.Close(); answer.StatusCode != http.StatusFound {
				return fmt.Errorf("a click was answered %s", answer.Status)
			}
		}
	}
	return nil
}
