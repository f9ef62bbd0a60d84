package links

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/testbed"
)

const (
	clusterLinks = 1000
	// sweepDone is printed each time that every connection has been redirected once more.
	sweepDone = "swept\n"
)

// sevenNodes redirects on 100,000 connections at once, a load process to a node.
func sevenNodes(b *harness.B) {
	const nodes, sweeps = 7, 3
	each, database := b.Scaled(100_000)/nodes+1, startMariaDB(b).Database(b).URL
	var weirs []*testbed.Weir
	for range nodes {
		weirs = append(weirs, startWeir(b, database, ""))
	}
	importLinks(b, weirs[0], clusterLinks)
	var loads []*testbed.Process
	for _, weir := range weirs {
		loads = append(loads, b.StartProcess(harness.LoadCores, "visitors", weir.Links, strconv.Itoa(each)))
	}
	for _, load := range loads {
		load.Await(func() bool { return strings.Count(load.Logs(), sweepDone) >= sweeps })
	}
	var open, redirected, resident float64
	for i, weir := range weirs {
		open += weir.Metric("weir_listener_connections", `listener="links"`)
		redirected += weir.Metric("weir_links_requests_total", `outcome="ok"`)
		if resident += float64(b.PeakRSS(weir.PID)); !loads[i].Running() {
			b.Fatalf("a visitor failed: %s", loads[i].Logs())
		}
	}
	harness.AtLeast("connections open at once", open, float64(b.Scaled(100_000)))
	harness.Report("redirects, with no error", redirected)
	harness.Report("MB resident in all, at the peak", resident/1e6)
}

// runVisitors takes an address and a number of connections. It asks for a link
// on each in turn, again and again, and ends at the first error.
func runVisitors(args []string) error {
	const lanes, mostSweeps = 32, 100
	count, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}
	conns := make([]net.Conn, count)
	for range mostSweeps {
		var visiting errgroup.Group
		for lane := range lanes {
			visiting.Go(func() (err error) {
				answers := bufio.NewReader(nil)
				for i := lane; i < count && err == nil; i += lanes {
					if conns[i] == nil {
						if conns[i], err = net.Dial("tcp", args[0]); err != nil {
							return err
						}
					}
					answers.Reset(conns[i])
					err = visit(conns[i], answers, rand.N(clusterLinks))
				}
				return err
			})
		}
		if err := visiting.Wait(); err != nil {
			return err
		}
		fmt.Print(sweepDone)
	}
	return nil
}

var browserLines = strings.ReplaceAll(browserHeaders, `\r\n`, "\r\n")

func visit(conn net.Conn, answers *bufio.Reader, link int) error {
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second)) // a closed connection fails the write
	if _, err := fmt.Fprintf(conn, "GET /%s HTTP/1.1\r\nHost: s.example.com\r\n%s\r\n", code(link), browserLines); err != nil {
		return err
	}
	answer, err := http.ReadResponse(answers, nil)
	if err != nil {
		return err
	}
	if location := answer.Header.Get("Location"); location != target(link) {
		return fmt.Errorf("link %d: %s to %q", link, answer.Status, location)
	}
	return answer.Body.Close()
}
