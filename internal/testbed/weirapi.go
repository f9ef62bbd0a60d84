package testbed

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// Answer is an HTTP response, read whole.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// Try calls the admin API with the key, and further headers as name, value
// pairs. It never fails the test, so any goroutine may use it, also while the
// server is down.
func (w *Weir) Try(method, path, body string, header ...string) (Answer, error) {
	defaults := []string{"X-API-Key", w.AdminKey, "Content-Type", "application/json"}
	return w.send(method, "http://"+w.Admin+path, body, append(defaults, header...))
}

// Call is Try for a server that must answer, with any status.
func (w *Weir) Call(method, path, body string, header ...string) Answer {
	w.t.Helper()
	answer, err := w.Try(method, path, body, header...)
	must(w.t, err)
	return answer
}

// JSON makes an admin call that must answer 2xx, and decodes the answer into
// result unless that is nil.
func (w *Weir) JSON(method, path, body string, result any) {
	w.t.Helper()
	answer := w.Call(method, path, body)
	if answer.Status/100 != 2 {
		w.t.Fatalf("%s %s: %d %s", method, path, answer.Status, answer.Body)
	}
	if result != nil {
		must(w.t, json.Unmarshal([]byte(answer.Body), result))
	}
}

// Metric sums the series of a metric that have all the given labels, each
// written as in /metrics: `lane="light"`. It is 0 where there is none.
func (w *Weir) Metric(name string, labels ...string) float64 {
	w.t.Helper()
	answer, err := w.send(http.MethodGet, "http://"+w.Diagnostics+"/metrics", "", nil)
	must(w.t, err)
	var sum float64
	for line := range strings.Lines(answer.Body) {
		if !strings.HasPrefix(line, name+"{") && !strings.HasPrefix(line, name+" ") {
			continue
		}
		lacks := func(label string) bool {
			return !strings.Contains(line, "{"+label) && !strings.Contains(line, ","+label)
		}
		if !slices.ContainsFunc(labels, lacks) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			must(w.t, err)
			sum += value
		}
	}
	return sum
}

func (w *Weir) send(method, url, body string, header []string) (Answer, error) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return Answer{}, err
	}
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := w.client.Do(request)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return Answer{response.StatusCode, response.Header, string(text)}, err
}
