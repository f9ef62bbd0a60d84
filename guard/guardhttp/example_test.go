package guardhttp_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
)

func ExampleNewTransport() {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()

	users, err := guard.New(guard.Config{Name: "users", MaxInFlight: 64, Timeout: 10 * time.Second})
	if err != nil {
		log.Print(err)
		return
	}
	client := &http.Client{Transport: guardhttp.NewTransport(users, nil)}

	resp, err := client.Get(server.URL + "/users/42")
	if err != nil {
		log.Print(err)
		return
	}
	resp.Body.Close() // gives the slot back
	fmt.Println(resp.StatusCode, guardhttp.OutcomeOfStatus(resp.StatusCode))

	users.ForceBreaker(guard.ForcedOpen)
	_, err = client.Get(server.URL + "/users/42")
	fmt.Println(guard.OutcomeOf(err))
	// Output:
	// 404 declined
	// dependency_unavailable
}

func ExampleAdmission() {
	gate, err := guard.NewGate(guard.GateConfig{Name: "api", MaxInFlight: 256})
	if err != nil {
		log.Print(err)
		return
	}
	door := guardhttp.Admission{
		Gate:    gate,
		Budget:  10 * time.Second,
		Trusted: func(r *http.Request) bool { return r.TLS != nil && len(r.TLS.VerifiedChains) > 0 },
		Class: func(r *http.Request) string {
			if strings.HasPrefix(r.URL.Path, "/export/") {
				return guard.Batch
			}
			return guard.Online
		},
	}
	handler := door.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "served as ", guard.OptionsOf(r.Context()).Class)
	}))

	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/export/7", nil))
	fmt.Println(answer.Body)
	// Output: served as batch
}
