package whole

import (
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/testbed"
)

const slowCall = 50 * time.Millisecond

// backend is the app behind the gateway and the outbox.
type backend struct {
	addr      string
	documents sync.Map // by size
	awaited   sync.Map // idempotency key to a channel that its delivery closes
}

func startBackend(b *harness.B) *backend {
	app := &backend{addr: testbed.FreeAddr(b)}
	listener, err := net.Listen("tcp", app.addr)
	b.Must(err)
	server := &fasthttp.Server{Handler: app.answer, CloseOnShutdown: true, Logger: silent{}}
	go func() { _ = server.Serve(listener) }() // ends with Shutdown
	b.Cleanup(func() { b.Must(server.Shutdown()) })
	return app
}

// silent drops what fasthttp says of the connections that a fault cuts.
type silent struct{}

func (silent) Printf(string, ...any) {}

func (app *backend) answer(ctx *fasthttp.RequestCtx) {
	path := string(ctx.Path())
	if size, err := strconv.Atoi(strings.TrimPrefix(path, "/documents/")); err == nil {
		ctx.SetBodyString(app.document(size))
	} else if path == "/slow" {
		time.Sleep(slowCall)
		ctx.SetBodyString("{}")
	} else if arrived, ok := app.awaited.LoadAndDelete(string(ctx.Request.Header.Peek("Idempotency-Key"))); ok {
		close(arrived.(chan struct{}))
	}
}

// document returns a JSON list of about size bytes.
func (app *backend) document(size int) string {
	if known, ok := app.documents.Load(size); ok {
		return known.(string)
	}
	var list strings.Builder
	for id := 0; id == 0 || list.Len() < size-80; id++ {
		list.WriteString(`,{"id":` + strconv.Itoa(id) + `,"name":"Grüße \"aus\" Köln","price":12.5,"sizes":["S","M"]}`)
	}
	document := "[" + list.String()[1:] + "]"
	app.documents.Store(size, document)
	return document
}
