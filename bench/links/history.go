package links

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/datadir"
	"github.com/weirproject/weir/internal/links/clicks"
	"github.com/weirproject/weir/internal/links/visitor"
	"github.com/weirproject/weir/internal/store"
	"github.com/weirproject/weir/internal/testbed"
)

// giveHistory has a link clicked in every quarter hour of the past year, from
// 200 sites and 50 countries. It writes to the journal, because a redirect
// cannot make an old click.
func giveHistory(b *harness.B, weir *testbed.Weir, database, code string) {
	const quarters, each = 365 * 96, 20
	var id uint64
	_, err := fmt.Sscanf(weir.Call(http.MethodGet, "/api/links/"+code, "").Header.Get("ETag"), `"%d-`, &id)
	b.Must(err)
	var db *store.DB
	if database == "" {
		db, err = store.OpenSQLite(background, filepath.Join(weir.DataDir, datadir.Store), store.DefaultConfig())
	} else {
		db, err = store.OpenMySQL(background, database, store.DefaultConfig())
	}
	b.Must(err)
	defer db.Close()
	recorder, agent := clicks.NewRecorder(db, 64<<20, prometheus.NewRegistry()), visitor.NewAgents().Parse([]byte(browserAgent))
	folded := weir.Metric("weir_links_clicks_folded_total")
	for quarter := range quarters {
		for range each {
			recorder.Record(0, &clicks.Click{
				Link: id, At: time.Now().Add(time.Duration(quarter-quarters) * 15 * time.Minute), Agent: agent,
				Referrer: fmt.Appendf(nil, "site%d.example.org", rand.N(200)), Country: visitor.ParseCountry([]byte{'A' + rand.N[byte](10), 'A' + rand.N[byte](5)}),
			})
		}
	}
	b.Must(recorder.Flush(background))
	testbed.Eventually(b, "the year to be folded", func() bool {
		time.Sleep(time.Second) // scrapes cost Weir CPU
		return weir.Metric("weir_links_clicks_folded_total") >= folded+quarters*each
	})
}
