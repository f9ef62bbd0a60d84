package links

import (
	"fmt"
	"sync"
	"time"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/testbed"
)

// sevenNodes redirects on 100,000 connections at once, a load process to a node.
func sevenNodes(b *harness.B) {
	const nodes, links = 7, 1000
	each, database := b.Scaled(100_000)/nodes+1, startMariaDB(b).Database(b).URL
	var weirs []*testbed.Weir
	for range nodes {
		// wrk opens all its connections before it sends on any.
		weirs = append(weirs, startWeir(b, database, "links: {timeouts: {header: 20s}}"))
	}
	importLinks(b, weirs[0], links)
	results := make([]harness.LoadResult, nodes)
	var loading sync.WaitGroup
	for i, weir := range weirs {
		load := uniformTraffic.load(weir.Links, links)
		load.Connections, load.Duration = each, max(b.Duration, 12*time.Second)
		loading.Go(func() { results[i] = b.RunLoad(load) })
	}
	var resident int64
	testbed.Within(b, 12*time.Second, fmt.Sprint(nodes*each, " open connections"), func() bool {
		var open float64
		for _, weir := range weirs {
			open += weir.Metric("weir_listener_connections", `listener="links"`)
		}
		return int(open) >= nodes*each
	})
	loading.Wait()
	var redirected, failed int
	for i, result := range results {
		redirected, failed, resident = redirected+result.Requests, failed+result.Wrong+result.SocketErrors, resident+b.PeakRSS(weirs[i].PID)
	}
	harness.Report("connections open at once", float64(nodes*each))
	harness.Report("redirects", float64(redirected))
	harness.Report("MB resident in all, at the peak", float64(resident)/1e6)
	harness.AtMost("wrong answers and socket errors", float64(failed), 0)
}
