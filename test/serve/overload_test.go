package serve_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/weirproject/weir/internal/testbed"
)

// heldPublish is a publish of size bytes that lacks its last one.
func heldPublish(t *testing.T, weir *testbed.Weir, size int) (finish func()) {
	w := dial(t, weir.Admin, head(weir.AdminKey, "/api/publish", size)+publishOfSize(size)[:size-1])
	return func() {
		t.Helper()
		_, _ = io.WriteString(w, " ") // a failure shows in the answer
		if answer := w.answer(); !strings.HasPrefix(answer, `200 {"result"`) {
			t.Errorf("an admitted publish got %s", answer)
		}
	}
}

func publishOfSize(size int) string {
	return fmt.Sprintf("%-*s", size, `{"channel":"live:a","data":1}`)
}

func isOverloaded(answer testbed.Answer) bool {
	return answer.Status == http.StatusTooManyRequests && answer.Header.Get("Retry-After") != "" && strings.Contains(answer.Body, `"overloaded"`)
}

func TestAFloodOfOneScopeIsRefusedWhileTheOthersAnswer(t *testing.T) {
	t.Parallel()
	const slots = 4
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true, Config: fmt.Sprintf("admin: {max_in_flight: %d}", slots)})
	var admitted []func()
	for range slots {
		admitted = append(admitted, heldPublish(t, weir, 100))
	}
	inFlight := func() float64 { return weir.Metric("weir_admission_in_flight", `gate="admin.publish"`) }
	testbed.Eventually(t, "every slot to be taken", func() bool { return inFlight() == slots })

	var flood sync.WaitGroup
	for range 10 * slots {
		flood.Go(func() {
			if answer, err := weir.Try("POST", "/api/publish", publishOfSize(100)); !isOverloaded(answer) {
				t.Errorf("a publish too many got %+v, %v", answer, err)
			}
		})
	}
	addLink(weir)
	weir.JSON("POST", "/api/blocks", `{"user":"flooder"}`, nil)
	flood.Wait()
	for _, finish := range admitted {
		finish()
	}
	testbed.Eventually(t, "the slots to come back", func() bool { return inFlight() == 0 })
	publish(weir)
}

func TestLargeBodiesShareABudgetThatSmallOnesPass(t *testing.T) {
	t.Parallel()
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true, Config: "admin: {body_memory: 100KiB}"})
	large := publishOfSize(60 << 10)
	inChunks := func(body string) string {
		return dial(t, weir.Admin, chunked(weir.AdminKey, "/api/publish", fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(body), body))).answer()
	}
	finish := heldPublish(t, weir, 60<<10)
	testbed.Eventually(t, "the first to be let in", func() bool { return weir.Metric("weir_admission_in_flight") == 1 })
	testbed.Eventually(t, "a second to be refused", func() bool { return isOverloaded(weir.Call("POST", "/api/publish", large)) })
	if big, small := inChunks(large), inChunks(publishOfSize(100)); !strings.HasPrefix(big, "429") || !strings.HasPrefix(small, "200") {
		t.Errorf("with no length, a large body got %s and a small one %s", big, small)
	}
	publish(weir)
	finish()
	testbed.Eventually(t, "a body above the whole budget to go alone", func() bool {
		return strings.HasPrefix(inChunks(publishOfSize(200<<10)), `200 {"result"`)
	})
}

func TestBusyClientsCannotHoldEveryAdminConnection(t *testing.T) {
	t.Parallel()
	const connections = 4
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true, Config: fmt.Sprintf("admin: {max_connections: %d}", connections)})
	flooding, stop := context.WithCancel(t.Context())
	var flood sync.WaitGroup
	defer flood.Wait()
	defer stop()
	for range connections {
		flood.Go(func() {
			for flooding.Err() == nil {
				_, _ = weir.Try("POST", "/api/publish", publishOfSize(100)) // it may be refused in its turn
			}
		})
	}
	testbed.Eventually(t, "every connection to be taken", func() bool {
		return weir.Metric("weir_listener_connections", `listener="admin"`) == connections
	})
	testbed.Eventually(t, "a command to get through", func() bool { return weir.Run("block", "add", "--user", "flooder").Code == 0 })
}
