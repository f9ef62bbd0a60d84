// Command homepage runs four small backends, and Weir's gateway on them. Each
// backend can be slowed or broken, to watch the page degrade.
package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"

	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/weirproject/weir/internal/app"
	"github.com/weirproject/weir/internal/auth"
	"github.com/weirproject/weir/internal/datadir"
)

const (
	controlAddr = "127.0.0.1:8099"
	guide       = `Ask for the page, in another terminal:

  export TOKEN=%s
  curl -i -H "Authorization: Bearer $TOKEN" localhost:8081/home

Then make db, cache, videos or recs slow, broken or healthy, and ask again:

  curl -X POST localhost:8099/recs/slow

`
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "homepage:", err)
		os.Exit(1)
	}
}

func run() error {
	dir, err := os.MkdirTemp("", "weir-homepage-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b, err := startBackends(dir)
	if err != nil {
		return err
	}
	defer b.close()
	listener, err := net.Listen("tcp", controlAddr)
	if err != nil {
		return err
	}
	b.serveHTTP(listener, b.control())

	secret := rand.Text() + rand.Text()
	b.env["JWT_SECRET"] = secret
	for name, value := range b.env {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	token, err := auth.Sign(auth.Config{Secret: secret}, auth.Grant{User: "42", Lifetime: 24 * time.Hour})
	if err != nil {
		return err
	}
	fmt.Printf(guide, token)
	_, self, _, _ := runtime.Caller(0)
	return app.Serve(app.Options{
		ConfigFile: filepath.Join(filepath.Dir(self), "weir.yaml"), Data: datadir.Dir(filepath.Join(dir, "data")),
		Services: []string{"gateway"}, Out: io.Discard, Log: os.Stderr,
	})
}
