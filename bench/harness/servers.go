package harness

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

// StartWeir builds Weir and serves it on ServerCore, unless options has a
// Launcher, such as AllCores.Launcher().
func (b *B) StartWeir(options testbed.WeirOptions) *testbed.Weir {
	b.On(AllCores, func() { testbed.Binary(b) })
	if options.Launcher == nil {
		options.Launcher = ServerCore.Launcher()
	}
	return testbed.StartWeir(b, options)
}

// ProfileWeir takes a CPU profile of the next Duration, if the -profile flag
// asks for it. Call it at the start of a round.
func (b *B) ProfileWeir(weir *testbed.Weir) {
	if b.Profile == "" {
		return
	}
	var wg sync.WaitGroup
	b.Cleanup(wg.Wait)
	wg.Go(func() { b.SaveProfile(weir, fmt.Sprint("profile?seconds=", wholeSeconds(b.Duration)), "") })
}

// SaveProfile asks Weir's pprof for a profile, such as "heap?gc=1", and keeps it
// if the -profile flag names a folder. Its name there ends in suffix.
func (b *B) SaveProfile(weir *testbed.Weir, which, suffix string) {
	response, err := http.Get("http://" + weir.Diagnostics + "/debug/pprof/" + which)
	b.Must(err)
	defer response.Body.Close()
	profile, err := io.ReadAll(response.Body)
	if b.Must(err); b.Profile == "" {
		return
	}
	name := strings.NewReplacer("/", "-", " ", "_").Replace(b.name) + suffix + ".pprof"
	b.Must(os.MkdirAll(b.Profile, 0o755))
	b.Must(os.WriteFile(filepath.Join(b.Profile, name), profile, 0o644))
}

func wholeSeconds(d time.Duration) int { return max(1, int(d.Round(time.Second).Seconds())) }

// Server is a peer or a backend that listens.
type Server struct {
	*testbed.Process
	Addr string // 127.0.0.1:port
}

// PeerCommand is the first argument with which the benchmark binary runs a peer.
const PeerCommand = "peer"

// StartPeer runs one of the suite's Peers on cores, and waits until it listens.
// The peer's first argument is the address to listen on; args follow.
func (b *B) StartPeer(cores Cores, name string, args ...string) Server {
	addr := testbed.FreeAddr(b)
	return b.awaitServer(b.StartProcess(cores, name, append([]string{addr}, args...)...), addr)
}

// StartProcess runs one of the suite's Peers that does not listen, such as a
// load generator. Its output is in Logs.
func (b *B) StartProcess(cores Cores, name string, args ...string) *testbed.Process {
	self, err := os.Executable()
	b.Must(err)
	return testbed.Start(b, b.Command(cores, self, append([]string{PeerCommand, b.suite, name}, args...)...))
}

// Nginx is a configuration of nginx with one worker.
type Nginx struct {
	HTTP   string            // directives of the http block, such as an upstream
	Server string            // directives of its one server block
	Files  map[string]string // the document root
}

const nginxConfig = `daemon off;
worker_processes 1;
pid nginx.pid;
events { worker_connections 19000; }
http {
	access_log off;
	keepalive_requests 1000000000;
	keepalive_timeout 600s;
	open_file_cache max=1000;
	default_type application/json;
	client_body_temp_path temp;
	proxy_temp_path temp;
	fastcgi_temp_path temp;
	uwsgi_temp_path temp;
	scgi_temp_path temp;
	%s
	server {
		listen %s backlog=4096;
		root .;
		%s
	}
}
`

// StartNginx runs nginx on cores.
func (b *B) StartNginx(cores Cores, config Nginx) Server {
	dir, addr := b.TempDir(), testbed.FreeAddr(b)
	for name, content := range config.Files {
		b.Must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	b.Must(os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, config.HTTP, addr, config.Server), 0o644))
	cmd := b.Command(cores, testbed.Need(b, "nginx"), "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	return b.awaitServer(testbed.Start(b, cmd), addr)
}

func (*B) awaitServer(process *testbed.Process, addr string) Server {
	process.Await(func() bool { return testbed.Listening(addr) })
	return Server{process, addr}
}
