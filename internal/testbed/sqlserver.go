package testbed

import (
	"fmt"
	"sync"
	"sync/atomic"
)

// sqlServer is what MySQL and Postgres have in common.
type sqlServer struct {
	*Process
	Addr string // 127.0.0.1:port

	// named describes a database; the one named "" is there from the start.
	named     func(addr, name string) Database
	databases atomic.Int64
}

func (s *sqlServer) answers() bool { return s.named(s.Addr, "").execOnce("select 1") == nil }

// Database creates an empty database.
func (s *sqlServer) Database(t TB) Database {
	t.Helper()
	name := fmt.Sprintf("test%d", s.databases.Add(1))
	s.named(s.Addr, "").Exec(t, "create database "+name)
	return s.named(s.Addr, name)
}

// sharedServer is started by the first test that needs it, and ends with the process.
type sharedServer struct {
	mu     sync.Mutex
	server *sqlServer
}

func (s *sharedServer) database(t TB, start func(TB) *sqlServer) Database {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.server == nil {
		s.server = start(&processLong{TB: t})
	}
	return s.server.Database(t)
}
