package gateway_test

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"sync"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/weirproject/weir/internal/testbed"
)

// database is a SQL source, and what differs between the dialects.
type database struct {
	*sql.DB
	source string

	writeInDisguise string // changes things, yet gives rows
	failsMidway     string
	sleep, sleepers string
}

func eachDatabase(t *testing.T, drill func(*testing.T, database)) {
	for name, open := range map[string]func(*testing.T) database{
		"postgres": func(t *testing.T) database {
			d := testbed.PostgresDatabase(t)
			return database{
				d.Open(t), fmt.Sprintf("postgres: %q", d.URL), "delete from things returning id",
				"select 1 / (5000 - n) as n from generate_series(1, 9000) n", "select pg_sleep(600)",
				"select count(*) from pg_stat_activity where datname = current_database() and state = 'active' and query like 'select pg_sleep%'",
			}
		},
		"mysql": func(t *testing.T) database {
			d := testbed.MySQLDatabase(t)
			return database{
				d.Open(t), fmt.Sprintf("mysql: %q", d.URL), "delete from things returning id",
				"select (select seq from seq_1_to_2 where seq <= 1 + (n.seq > 5000)) as n from seq_1_to_9000 n", "select sleep(600)",
				"select count(*) from information_schema.processlist where db = database() and info like 'select sleep%'",
			}
		},
		"sqlite": func(t *testing.T) database {
			file := filepath.Join(t.TempDir(), "a b?.db")
			db, err := sql.Open("sqlite", "file:"+filepath.Dir(file)+"/a%20b%3F.db")
			must(t, err)
			t.Cleanup(func() { db.Close() })
			const numbers = "with recursive s(n) as (select 1 union all select n + 1 from s) "
			return database{
				db, fmt.Sprintf("sqlite: %q", file), "delete from things returning id",
				numbers + "select abs(-9223372036854775807 - (n > 5000)) as n from s", numbers + "select max(n) from s", "select 0",
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := open(t)
			_, err := d.Exec("create table things (id bigint primary key, name varchar(50), price decimal(6, 2))")
			must(t, err)
			drill(t, d)
		})
	}
}

func TestSQLParts(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, d database) {
		g := start(t, `
sources:
  db: {%s, max_in_flight: 2, max_body: 200KiB, `+patient+`}
gateway:
  budget: 40s
  routes:
    POST /things:
      public: true
      parts:
        a: {from: db, exec: "insert into things (name, id, price) values ($2, $1, $3) returning id", args: ["{body.id}", "{body.name}", "{body.price?}"]}
    PUT /things/{id}:
      public: true
      status: 204
      parts:
        a: {from: db, exec: "update things set name = $1 where id = $2", args: ["{body.name}", "{path.id}"]}
    POST /find:
      public: true
      parts:
        a: {from: db, many: "select id, name, price from things where name = $1 or name = '$2?' order by id limit $2", args: ["{body.name}", 10]}
    GET /disguised: {public: true, parts: {a: {from: db, many: %q}}}
    GET /midway: {public: true, parts: {a: {from: db, many: %q}}}
`, d.source, d.writeInDisguise, d.failsMidway)
		const name = `'); drop table things; -- \"\\ ü`
		g.send("POST /things", `{"id":9007199254740993,"name":"`+name+`","price":12.25}`).is(200, `{"a":{"id":9007199254740993}}`)
		g.send("POST /things", `{"id":2,"name":"two"}`).is(200, `{"a":{"id":2}}`)
		g.send("POST /things", `{"id":2,"name":"again"}`).fails(409, "declined", "a")
		g.send("PUT /things/2", `{"name":"two"}`).is(204, "") // the row matches, though nothing in it changes
		g.send("PUT /things/3", `{"name":"three"}`).fails(409, "declined", "a")

		g.get("/disguised").fails(502, "declined", "a") // on a connection that has just written
		g.send("POST /find", `{"name":"`+name+`"}`).is(200, `{"a":[{"id":9007199254740993,"name":"`+name+`","price":12.25}]}`)
		g.send("POST /find", `{"name":"two"}`).is(200, `{"a":[{"id":2,"name":"two","price":null}]}`)
		g.send("POST /find", `{"name":0}`).is(200, `{"a":[]}`) // MySQL takes the number 0 for equal to any word
		g.get("/midway").fails(502, "declined", "a")
		if opened := g.Metric("weir_guard_pool_opened_total", `dependency="db"`); opened < 1 || opened > 2 {
			t.Errorf("one caller opened %v connections", opened)
		}
	})
}

func TestAStatementEndsOnTheServerWhenTheClientLeaves(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, d database) {
		g := start(t, `
sources:
  db: {%s, timeout: 1h}
gateway:
  routes:
    GET /: {public: true, budget: 1h, parts: {a: {from: db, one: %q}}}
`, d.source, d.sleep)
		sleepers := func() (n int) {
			must(t, d.QueryRow(d.sleepers).Scan(&n))
			return n
		}
		ctx, leave := context.WithCancel(t.Context())
		var client sync.WaitGroup
		client.Go(func() { g.try(ctx, "GET /", nil) })
		testbed.Eventually(t, "it runs", func() bool { return g.inFlight("db") == 1 && (sleepers() == 1 || d.sleepers == "select 0") })
		leave()
		client.Wait()
		testbed.Eventually(t, "it has ended, and no connection is in use", func() bool {
			return g.inFlight("db") == 0 && sleepers() == 0 && g.Metric("weir_guard_pool_open", `dependency="db"`) == g.Metric("weir_guard_pool_idle", `dependency="db"`)
		})
	})
}

func TestColumnsKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	mysql := testbed.MySQLDatabase(t)
	mysql.Exec(t, "create table t (id bigint unsigned auto_increment primary key, at datetime, day date, raw blob, text text, ratio float)")
	g := start(t, `
sources:
  pg: {postgres: %q, `+patient+`}
  my: {mysql: %q, `+patient+`}
gateway:
  budget: 40s
  routes:
    GET /pg:
      public: true
      parts:
        a:
          from: pg
          one: |
            select true as yes, 0.10000000000000000001 as exact, 'NaN'::float8 as nan, '{"a": [1]}'::jsonb as doc, '{"a":1}'::jsonb ? 'a' as has,
              '\x00ff'::bytea as raw, '2027-01-02 12:00+08'::timestamptz as at, '2027-01-02'::date as day,
              '{{1,2},{3,null}}'::int[] as grid, array['a,"b', null] as words, '{}'::int[] as none, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid as id;
    POST /pg:
      public: true
      parts:
        a: {from: pg, one: "select 9 = any($1::int[]) as found, $2::jsonb as doc, $3::text[] as words", args: ["{body.ids}", "{body.ids}", "{body.words}"]}
    POST /my:
      public: true
      parts:
        add: {from: my, exec: "insert into t values (?, '2027-01-02 12:00', '2027-01-02', x'00ff', 'ü', 0.1)", args: [18446744073709551614]}
        a: {from: my, one: "select * from t where id = ?", args: ["{parts.add.last_insert_id}"]}
`, testbed.PostgresDatabase(t).URL, mysql.URL)
	g.get("/pg").is(200, `{"a":{"yes":true,"exact":0.10000000000000000001,"nan":"NaN","doc":{"a":[1]},"has":true,"raw":"AP8=",
		"at":"2027-01-02T04:00:00Z","day":"2027-01-02","grid":[[1,2],[3,null]],"words":["a,\"b",null],"none":[],"id":"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}}`)
	g.send("POST /pg", `{"ids":[4,9],"words":["a\",{b\\","NULL",null]}`).is(200, `{"a":{"found":true,"doc":[4,9],"words":["a\",{b\\","NULL",null]}}`)
	g.send("POST /pg", `{"ids":["x"],"words":[]}`).fails(400, "invalid", "a")
	g.send("POST /my", "").is(200, `{"add":{"rows_affected":1,"last_insert_id":18446744073709551614},
		"a":{"id":18446744073709551614,"at":"2027-01-02T12:00:00Z","day":"2027-01-02","raw":"AP8=","text":"ü","ratio":0.1}}`)
}
