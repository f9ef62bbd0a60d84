package push

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/testbed"
)

const audiencePeer = "audience"

// startNodes returns Weir nodes on one database and Redis.
func startNodes(b *harness.B, n int, database, redis string, launcher []string) (nodes []*server) {
	for range n {
		s := startWeir(b, testbed.WeirOptions{Database: database, Config: "redis: " + redis, Launcher: launcher}, patientHeaders)
		s.weir.Await(func() bool { return s.weir.Metric("weir_push_route_up") == 1 })
		nodes = append(nodes, s)
	}
	return nodes
}

// acrossNodes publishes on one node to clients on the others, and counts the CPU of all of them and of Redis.
func acrossNodes(b *harness.B) {
	mariadb := testbed.StartMySQL(b)
	contender := func(name string, nodes func(*harness.B, *testbed.Redis) []*server) harness.Contender {
		return harness.Contender{Name: name, Round: func(b *harness.B) harness.Sample {
			redis := testbed.StartRedis(b)
			all := nodes(b, redis)
			a := newAudience(b, all[0], b.Scaled(3000), "live:", strconv.Itoa)
			a.homes, a.pids = nil, append(a.pids, redis.PID)
			for _, s := range all[1:] {
				a.homes, a.pids = append(a.homes, s.clients), append(a.pids, s.pid)
			}
			a.join()
			return harness.Sample{
				batchedCPU: a.costOf(func() {
					for range 10 {
						a.unicasts(len(a.members), callSize)
						a.await()
					}
				}),
				singleCPU: a.costOf(func() { a.unicasts(len(a.members)/2, 1) }),
			}
		}}
	}
	weirOn := func(n int) harness.Contender {
		return contender(fmt.Sprintf("weir, %d nodes", n), func(b *harness.B, redis *testbed.Redis) []*server {
			return startNodes(b, n, mariadb.Database(b).URL, redis.URL, nil)
		})
	}
	two, six := weirOn(2), weirOn(6)
	peer := contender(library+", 2 nodes", func(b *harness.B, redis *testbed.Redis) []*server {
		return []*server{startPeer(b, library, redis.Addr), startPeer(b, library, redis.Addr)}
	})
	results := b.Compare(two, six, peer)
	for _, metric := range []harness.Metric{batchedCPU, singleCPU} {
		results.Ratio(metric, two.Name, peer.Name, 1)
		harness.Report("6 nodes as a share of 2 nodes, "+metric.Name, results.Median(six.Name, metric)/results.Median(two.Name, metric))
	}
}

// sevenNodes holds 100,000 connections, and sends each a broadcast and a unicast.
func sevenNodes(b *harness.B) {
	const count = 7
	each, redis := b.Scaled(100_000/count+1), testbed.StartRedis(b)
	nodes := startNodes(b, count, testbed.StartMySQL(b).Database(b).URL, redis.URL, harness.AllCores.Launcher())
	var audiences []*testbed.Process
	var pids []int
	says := func(p *testbed.Process, word string) {
		p.Await(func() bool { return strings.Contains(p.Logs(), word) })
	}
	for i, s := range nodes {
		p := b.StartProcess(harness.AllCores, audiencePeer, s.clients, strconv.Itoa(i*each), strconv.Itoa(each))
		says(p, "connected")
		audiences, pids = append(audiences, p), append(pids, s.pid)
	}
	began := time.Now()
	b.Must(nodes[0].publish(began, message{channel: "live:all", number: 1}))
	var call []message
	for user := range count * each {
		if call = append(call, message{channel: "live:user#" + strconv.Itoa(user), number: 1}); len(call) == callSize || user == count*each-1 {
			b.Must(nodes[user/callSize%count].publish(began, call...))
			call = call[:0]
		}
	}
	for _, p := range audiences {
		says(p, "received")
	}
	harness.Report("seconds for a broadcast and a unicast to reach each", time.Since(began).Seconds())
	open := 0.0
	for _, s := range nodes {
		open += s.weir.Metric("weir_push_connections")
	}
	harness.AtLeast("connections at once", open, 100_000)
	harness.AtMost("MB of Weir's memory, each node at its peak", float64(b.PeakRSS(pids...))/1e6, 1000)
	harness.Report("MB of Redis's memory", float64(b.RSS(redis.PID))/1e6)
}

// runAudience is one node's clients, in a process of their own for its descriptors.
// Its arguments are the address, the first user and the number of users.
func runAudience(args []string) error {
	var first, n int
	if _, err := fmt.Sscan(args[1]+" "+args[2], &first, &n); err != nil {
		return err
	}
	a := &audience{server: new(server), homes: args[:1], shared: "live:all"}
	for i := range n {
		if err := a.enrol("live:", strconv.Itoa(first+i)); err != nil {
			return err
		}
	}
	if err := a.connectAll(); err != nil {
		return err
	}
	fmt.Println("connected")
	for said := false; a.fault.Load() == nil; time.Sleep(20 * time.Millisecond) {
		if !said && a.received.Load() == int64(2*n) {
			said = true
			fmt.Println("received")
		}
	}
	return *a.fault.Load()
}
