package main

import (
	"database/sql"
	"errors"
	"sync"

	_ "modernc.org/sqlite"
)

// database is a SQLite file. It has no server to slow down, so its states are
// made in the schema: the table is hidden, or put behind a costly view.
type database struct {
	mu    sync.Mutex
	db    *sql.DB
	state string
}

const schema = `
	pragma journal_mode = wal;
	create table users (id integer primary key, name text, last_video_id integer, version integer);
	insert into users values (42, 'Ann', 7, 1)`

// enter and leave take the table from healthy to a state, and back.
var (
	enter = map[string]string{
		broken: `alter table users rename to hidden`,
		slow: `alter table users rename to hidden;
			create view users as select * from hidden where
				(with recursive n(i) as (select 1 union all select i + 1 from n where i < 1e8) select max(i) from n) > 0`,
	}
	leave = `drop view if exists users; alter table hidden rename to users`
)

func createDatabase(file string) (*database, error) {
	db, err := sql.Open("sqlite", file+"?_pragma=busy_timeout(5000)")
	if err != nil {
		return nil, err
	}
	if _, err := db.Exec(schema); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &database{db: db, state: healthy}, nil
}

func (d *database) set(state string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.state != healthy {
		if _, err := d.db.Exec(leave); err != nil {
			return err
		}
	}
	if d.state = state; state == healthy {
		return nil
	}
	_, err := d.db.Exec(enter[state])
	return err
}

func (d *database) close() { d.db.Close() }
