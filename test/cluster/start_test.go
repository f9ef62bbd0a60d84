package cluster_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/weirproject/weir/internal/testbed"
)

func TestNodesThatStartTogetherMigrateOnce(t *testing.T) {
	t.Parallel()
	// A migration that ran twice would fail on a table that exists, and its node with it.
	nodes := startNodes(t, testbed.Size(3, 8), nodeOf(testbed.MySQLDatabase(t), testbed.StartRedis(t).Addr, ""))
	addLink(nodes[0], "sale")
	for _, node := range nodes {
		if answer := get(node.Links, "/sale"); answer.Status != http.StatusFound {
			t.Errorf("got %+v", answer)
		}
		if answer, ok := publish(node.Admin, 1); !ok {
			t.Errorf("got %+v", answer)
		}
	}
}

func TestAClusterThatCannotWorkIsRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	database, redis := testbed.MySQLDatabase(t).URL, "redis: redis://"+testbed.FreeAddr(t)+"\n"
	testbed.StartWeir(t, testbed.WeirOptions{Database: database, Config: secrets, Services: []string{"push"}, Patient: true})
	for want, options := range map[string]testbed.WeirOptions{
		"needs a MySQL database":              {Config: secrets + redis},
		"admin.key":                           {Database: database, Config: redis + "auth: {secret: " + secret + "}"},
		"auth.secret":                         {Database: database, Config: redis + "admin: {key: " + secret + "}"},
		"several push nodes all need `redis`": {Database: database, Config: secrets},
	} {
		node := testbed.PrepareWeir(t, options)
		node.Launch()
		if code := node.Wait(); code != 1 || !strings.Contains(node.Logs(), want) {
			t.Errorf("exit code %d, want 1 and %q in:\n%s", code, want, node.Logs())
		}
	}
}
