package links

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/links/importer"
	"github.com/weirproject/weir/internal/testbed"
)

// servers starts each contender, with all the links, when a case first needs it.
type servers struct {
	suite *harness.B
	links int

	sqliteWeir *testbed.Weir
	importTime time.Duration
	warmed     bool

	peer    *harness.Server
	redis   *testbed.Redis
	mariadb *testbed.MySQL
}

func (s *servers) weir() *testbed.Weir {
	if s.sqliteWeir == nil {
		s.sqliteWeir = startWeir(s.suite, "", "")
		s.importTime = importLinks(s.suite, s.sqliteWeir, s.links)
	}
	return s.sqliteWeir
}

func startWeir(b *harness.B, database, config string) *testbed.Weir {
	return b.StartWeir(testbed.WeirOptions{Services: []string{"links"}, Database: database, Config: config})
}

func startMariaDB(b *harness.B) *testbed.MySQL {
	return testbed.StartMySQL(b, "--innodb-buffer-pool-size=1G", "--innodb-log-file-size=512M")
}

func importLinks(b *harness.B, weir *testbed.Weir, links int) time.Duration {
	request, err := http.NewRequest(http.MethodPost, "http://"+weir.Admin+"/api/links:import", bytes.NewReader(exportOf(links)))
	b.Must(err)
	request.Header.Set("X-API-Key", weir.AdminKey)
	if b.Wants("import") {
		b.ProfileWeir(weir)
	}
	start := time.Now()
	response, err := http.DefaultClient.Do(request)
	b.Must(err)
	defer response.Body.Close()
	var report importer.Report
	if b.Must(json.NewDecoder(response.Body).Decode(&report)); report.Imported != links {
		b.Fatalf("import: %s, %+v", response.Status, report)
	}
	return time.Since(start)
}

// textbook has every link in MariaDB and in Redis.
func (s *servers) textbook() *harness.Server {
	if s.peer != nil {
		return s.peer
	}
	b := s.suite
	s.mariadb, s.redis = startMariaDB(b), testbed.StartRedis(b)
	database := s.mariadb.Database(b)
	database.Exec(b, textbookSchema...)
	db, cache := database.Open(b), redis.NewClient(&redis.Options{Addr: s.redis.Addr})
	defer cache.Close()
	const batch = 10_000
	for first := 0; first < s.links; first += batch {
		var rows []string
		var pairs []any
		for i := first; i < min(first+batch, s.links); i++ {
			rows, pairs = append(rows, fmt.Sprintf("('%s','%s')", code(i), target(i))), append(pairs, redisKey(code(i)), target(i))
		}
		_, err := db.Exec(`INSERT INTO links (code, url) VALUES ` + strings.Join(rows, ","))
		b.Must(err)
		b.Must(cache.MSet(background, pairs...).Err())
	}
	s.peer = new(b.StartPeer(harness.ServerCore, "textbook", database.DSN, s.redis.Addr))
	return s.peer
}

func (s *servers) warm() {
	if !s.warmed {
		s.warmed = true
		visitAll(s.suite, s.weir().Links, s.links)
	}
}

// visitAll asks for every link once, and checks each Location. HEAD is no click.
func visitAll(b *harness.B, addr string, links int) {
	const lanes = 128
	failures := make(chan error, lanes)
	for lane := range lanes {
		go func() { failures <- visitEach(addr, lane, links, lanes) }()
	}
	for range lanes {
		b.Must(<-failures)
	}
}

// visitEach pipelines its requests, to keep the set-up short.
func visitEach(addr string, first, end, step int) error {
	const depth = 32
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	answers := bufio.NewReader(conn)
	for ; first < end; first += depth * step {
		var requests []byte
		for i := first; i < min(end, first+depth*step); i += step {
			requests = fmt.Appendf(requests, "HEAD /%s HTTP/1.1\r\nHost: s.example.com\r\n\r\n", code(i))
		}
		if _, err := conn.Write(requests); err != nil {
			return err
		}
		for i := first; i < min(end, first+depth*step); i += step {
			answer, err := http.ReadResponse(answers, &http.Request{Method: http.MethodHead})
			if err != nil {
				return err
			}
			if location := answer.Header.Get("Location"); location != target(i) {
				return fmt.Errorf("link %d: %s to %q", i, answer.Status, location)
			}
		}
	}
	return nil
}

// post sends JSON that must be answered with 201.
func post(client *http.Client, url, key, body string) error {
	request, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("X-API-Key", key)
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err = io.Copy(io.Discard, response.Body); response.StatusCode != http.StatusCreated {
		return fmt.Errorf("POST %s: %s", url, response.Status)
	}
	return err
}
