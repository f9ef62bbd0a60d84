package links_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/weirproject/weir/internal/links/importer"
	"github.com/weirproject/weir/internal/testbed"
)

const twoDomains = "links: {base_url: 'https://s.example.com', domains: [{url: 'https://go.example.tv'}]}"

func writeFile(t *testing.T, content string) string {
	name := filepath.Join(t.TempDir(), "links.csv")
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestABitlyExportIsImportedOnce(t *testing.T) {
	t.Parallel()
	testbed.EachStore(t, func(t *testing.T, database string) {
		n := start(t, database, twoDomains)
		n.add("taken", site+"/mine", "")
		file := writeFile(t, `Link,Custom Link,Date created,Title,Destination URL,Engagements,Status,Owner
bit.ly/3xAb,go.example.tv/spring,2024-03-25 10:00:00,Spring,https://example.com/spring,120,Active
bit.ly/taken,,2024-03-25 10:00:00,,https://example.com/theirs,1,Active
bit.ly/bad,,2024-03-25 10:00:00,,javascript:alert(1),1,Active
bit.ly/when,,01/02/2024,,https://example.com/when,1,Active
bit.ly/3xAb,,2024-03-25 10:00:00,Again,https://example.com/spring,120,Active
bit.ly/3xAb,,2024-03-25 10:00:00,Other,https://example.com/other,5,Active
bit.ly/removed,,2024-03-25 10:00:00,,https://example.com/removed,5,Deleted
`)
		dry := n.Run("links", "import", "--dry-run", file)
		n.wantVisit("/3xAb", "404")
		first := n.Run("links", "import", file)
		for _, want := range []string{
			`line 3: the code "taken" is taken`, "line 4: the URL's scheme", `line 5: the date "01/02/2024" is ambiguous`, "line 7: the code",
			`"bit.ly" is not a configured domain`, `not read: ["Owner"]`, "2 imported, 2 skipped, 4 failed",
		} {
			if first.Code != 1 || !strings.Contains(first.Stdout, want) || !strings.Contains(dry.Stdout, want) {
				t.Errorf("want %q in %+v and in %+v", want, first, dry)
			}
		}
		n.wantVisit("/3xAb", site+"/spring")
		n.wantVisit("/spring", site+"/spring", "Host", "go.example.tv")
		n.wantVisit("/taken", site+"/mine")
		testbed.Eventually(t, "old and new clicks to add up", func() bool { return n.allClicks() == 120+3 })
		if l := n.link("3xAb"); l.Title != "Spring" || l.CreatedAt.Unix() != 1711360800 {
			t.Errorf("got %+v", l)
		}

		before := n.CLI("links", "export")
		if second := n.Run("links", "import", file); !strings.Contains(second.Stdout, "0 imported, 4 skipped") || n.CLI("links", "export") != before {
			t.Errorf("the second run changed something: %+v", second)
		}
		n.Run("links", "import", "--date-order", "dmy", "--tz", "Asia/Tokyo", file)
		if got := n.link("when").CreatedAt.Format("2006-01-02 15"); got != "2024-01-31 15" {
			t.Errorf("created at %s", got)
		}
		n.wantCall("POST", "/api/links:import?dryrun=true", "code,url\nx,"+site, 400, "dryrun")
		n.wantCall("POST", "/api/links:import", "just,some,words\n", 400, "no header")
		if result := n.Run("links", "import", writeFile(t, strings.Repeat("no,header\n", 500_000))); result.Code != 1 || !strings.Contains(result.Stderr, "no header in") {
			t.Errorf("a large file without a header: %+v", result)
		}
	})
}

func TestAnExportImportsAsTheSameLinks(t *testing.T) {
	t.Parallel()
	testbed.EachStore(t, func(t *testing.T, database string) {
		from, to := start(t, "", twoDomains), start(t, database, twoDomains)
		from.add("-é", site+"/a,b?c=%22", `,"title":"=1+1","tags":["@x","y z"],"expires_at":"2040-01-01T12:00:00+08:00","forward_query":false`)
		from.add("-é", site+"/tv", `,"title":"'=\"quoted\"; text","domain":"go.example.tv"`)
		from.add("twice", site+"/", `,"max_clicks":2`)
		from.visit("/twice")
		from.visit("/-é", "User-Agent", preview)
		from.wantClicks("-é", 0, 1)

		file := filepath.Join(t.TempDir(), "export.csv")
		from.CLI("links", "export", file)
		if report := to.CLI("links", "import", file); report != "3 imported, 0 skipped, 0 failed" {
			t.Errorf("printed %s", report)
		}
		exported, _ := os.ReadFile(file)
		if again := to.CLI("links", "export") + "\n"; again != string(exported) || !strings.Contains(again, ",'=1+1,") {
			t.Errorf("exported\n%s\nthen\n%s", exported, again)
		}
		if title := to.link("-é").Title; title != "=1+1" {
			t.Errorf("title %q", title)
		}
		to.wantVisit("/twice", site+"/")
		to.wantVisit("/twice", "410")
	})
}

func TestNodesThatImportAtOnceStoreEachLinkOnce(t *testing.T) {
	t.Parallel()
	const rows = 9000
	database := testbed.MySQLDatabase(t).URL
	nodes := []node{start(t, database, ""), start(t, database, "")}
	var file strings.Builder
	file.WriteString("keyword,url,clicks\n")
	for i := range rows {
		fmt.Fprintf(&file, "c%d,%s/%d,1\n", i, site, i)
	}
	var reports [2]importer.Report
	var importing sync.WaitGroup
	for i, n := range nodes {
		importing.Go(func() {
			answer, _ := n.Try("POST", "/api/links:import", file.String())
			_ = json.Unmarshal([]byte(answer.Body), &reports[i]) // the sums below fail instead
		})
	}
	importing.Wait()
	if reports[0].Imported+reports[1].Imported != rows || reports[0].Skipped+reports[1].Skipped != rows {
		t.Errorf("reports %+v", reports)
	}
	if lines := strings.Count(nodes[1].CLI("links", "export"), "\n"); lines != rows {
		t.Errorf("%d links", lines)
	}
	if got := nodes[0].codes("search=c4567"); got != "c4567" {
		t.Errorf("found %q", got)
	}
}
