package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/weirproject/weir/guard/guardhttp"
)

const callTimeout = 30 * time.Second

// Client calls a running server's admin API.
type Client struct {
	URL  string // such as http://127.0.0.1:8090
	Key  string
	HTTP *http.Client
}

// Call sends in as JSON, unless it is nil, and decodes the answer into out,
// unless that is nil. An answer outside 2xx is a *guardhttp.Problem.
func (c *Client) Call(ctx context.Context, method, path string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var body bytes.Buffer
	if in != nil {
		encoder := json.NewEncoder(&body)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(in); err != nil {
			return err
		}
	}
	answer, err := c.Stream(ctx, method, path, "application/json", &body)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if out == nil {
		return nil
	}
	return json.NewDecoder(answer.Body).Decode(out)
}

// Stream sends body as it is and returns a 2xx answer unread, with no time
// limit but ctx's. Any other answer is a *guardhttp.Problem.
func (c *Client) Stream(ctx context.Context, method, path, contentType string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(c.URL, "/")+path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set(keyHeader, c.Key)
	if contentType != "" {
		request.Header.Set("Content-Type", contentType)
	}
	answer, err := c.HTTP.Do(request)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil, fmt.Errorf("no server answers at %s; start one with `weir serve`, or name it with --server", c.URL)
	}
	if err != nil || answer.StatusCode/100 == 2 {
		return answer, err
	}
	defer answer.Body.Close()
	problem := &guardhttp.Problem{Status: answer.StatusCode}
	if json.NewDecoder(io.LimitReader(answer.Body, 64<<10)).Decode(problem) != nil || problem.Detail == "" {
		problem.Detail = strings.TrimSpace(fmt.Sprintf("%s answered %s %s", c.URL, answer.Status, problem.Outcome))
	}
	return nil, problem
}
