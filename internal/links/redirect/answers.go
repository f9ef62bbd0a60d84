package redirect

import (
	"fmt"

	"github.com/valyala/fasthttp"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/links/link"
)

// page is a whole answer for a person. None repeats anything from the request.
type page struct {
	status int
	body   []byte
}

var (
	notFoundPage = newPage(fasthttp.StatusNotFound, "Link not found",
		"No link has this address. Check it for a missing or mistyped character; capital letters matter.")
	gonePage = newPage(fasthttp.StatusGone, "This link has expired",
		"It was set to work for a limited time or number of visits. Ask whoever sent it for a new one.")
	previewPage = newPage(fasthttp.StatusOK, "A link for you",
		"This link works a limited number of times, so it is not previewed. Open it in a browser to follow it.")
	// A browser shows a prefetched page in place of following the link, unless it is an error.
	prefetchPage = page{fasthttp.StatusForbidden, previewPage.body}
)

func newPage(status int, title, text string) page {
	return page{status, fmt.Appendf(nil, `<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<meta name="robots" content="noindex"><meta name="color-scheme" content="light dark"><link rel="icon" href="data:,">
<title>%[1]s</title>
<body style="font:1.1rem/1.5 system-ui,sans-serif;max-width:32rem;margin:20vh auto;padding:0 1.5rem">
<main><h1>%[1]s</h1><p>%[2]s</p></main>
`, title, text)}
}

func (p page) write(ctx *fasthttp.RequestCtx) guard.Outcome {
	ctx.SetStatusCode(p.status)
	ctx.SetContentType("text/html; charset=utf-8")
	ctx.Response.SetBodyRaw(p.body)
	return guard.Declined
}

var headerLocation, headerCacheControl, noStore = []byte("Location"), []byte("Cache-Control"), []byte("no-store")

func writeRedirect(ctx *fasthttp.RequestCtx, target, query string) {
	if query != "" {
		target = borrow(link.AppendForwarded(make([]byte, 0, len(target)+len(query)+1), target, query))
	}
	ctx.SetStatusCode(fasthttp.StatusFound)
	ctx.Response.Header.AddBytesK(headerLocation, target)
}

// writeUnavailable answers 503 whatever kept the database from answering: the
// link may well exist, so the visitor is to come back.
func writeUnavailable(ctx *fasthttp.RequestCtx, err error) guard.Outcome {
	problem := guardhttp.ProblemOf(err).WithStatus(fasthttp.StatusServiceUnavailable)
	problem.Detail = "this link cannot be followed right now; try again shortly"
	return writeProblem(ctx, problem)
}

func writeProblem(ctx *fasthttp.RequestCtx, problem *guardhttp.Problem) guard.Outcome {
	ctx.SetStatusCode(problem.Status)
	ctx.SetContentType(guardhttp.ProblemContentType)
	if after := problem.RetryAfterHeader(); after != "" {
		ctx.Response.Header.Set("Retry-After", after)
	}
	ctx.SetBody(problem.Body())
	return guard.OutcomeOf(problem)
}
