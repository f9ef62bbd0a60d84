package gateway

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"

	_ "github.com/go-sql-driver/mysql" // the peer's drivers
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/testbed"
)

const (
	videosQuery = "select id, title, views from videos where owner = $1 order by id"
	sqlConfig   = `
sources:
  db: {%s: "%s", max_in_flight: 32, timeout: 1s}
gateway:
  routes:
    GET /videos/{owner}:
      public: true
      parts:
        a: {from: db, many: "` + videosQuery + `", args: ["{path.owner}"]}
`
)

// A database is given as Weir's source names it, and as the peer's driver does.
type database struct{ url, driver, dsn string }

var databases = []struct {
	kind  string
	start func(*harness.B) database
}{
	{"postgres", func(b *harness.B) database {
		d := testbed.StartPostgres(b).Database(b)
		return database{d.URL, "pgx", d.DSN}
	}},
	{"mysql", func(b *harness.B) database {
		d := testbed.StartMySQL(b).Database(b)
		return database{d.URL, "mysql", d.DSN}
	}},
	{"sqlite", func(b *harness.B) database {
		file := filepath.Join(b.TempDir(), "videos.db")
		return database{file, "sqlite", file + "?_pragma=journal_mode(wal)"}
	}},
}

func runSQLCases(b *harness.B) {
	for _, d := range databases {
		for _, rows := range []int{1, 100} {
			b.Case(fmt.Sprintf("%s %d rows", d.kind, rows), func(b *harness.B) {
				db := d.start(b)
				e := exchange{path: "/videos/7", want: fill(b, db, rows)}
				e.besideHand(b, startWeir(b, sqlConfig, d.kind, db.url), b.StartPeer(harness.ServerCore, "sql", db.driver, db.dsn))
			})
		}
	}
}

// fill stores rows, and returns the answer that shows them.
func fill(b *harness.B, d database, rows int) string {
	db, err := sql.Open(d.driver, d.dsn)
	b.Must(err)
	defer db.Close()
	var values, objects []string
	for id := range rows {
		values = append(values, fmt.Sprintf("(7, %d, 'Video number %[1]d of the list', %d)", id, id*1000))
		objects = append(objects, fmt.Sprintf(`{"id":%d,"title":"Video number %[1]d of the list","views":%d}`, id, id*1000))
	}
	for _, statement := range []string{
		"create table videos (owner bigint, id bigint, title varchar(100), views bigint, primary key (owner, id))",
		"insert into videos values " + strings.Join(values, ","),
	} {
		_, err := db.Exec(statement)
		b.Must(err)
	}
	return `{"a":[` + strings.Join(objects, ",") + `]}`
}

type video struct {
	ID    int64  `json:"id"`
	Title string `json:"title"`
	Views int64  `json:"views"`
}

// serveSQLPeer scans a prepared statement's rows into structs.
func serveSQLPeer(args []string) error {
	db, err := sql.Open(args[1], args[2])
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(32)
	db.SetMaxIdleConns(32)
	query := videosQuery
	if args[1] != "pgx" {
		query = strings.Replace(query, "$1", "?", 1)
	}
	statement, err := db.Prepare(query)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /videos/{owner}", jsonHandler(func(ctx context.Context, r *http.Request) (answer page[[]video], err error) {
		rows, err := statement.QueryContext(ctx, r.PathValue("owner"))
		if err != nil {
			return answer, err
		}
		defer rows.Close()
		for rows.Next() {
			var v video
			if err := rows.Scan(&v.ID, &v.Title, &v.Views); err != nil {
				return answer, err
			}
			answer.A = append(answer.A, v)
		}
		return answer, rows.Err()
	}))
	return serve(args[0], mux)
}
