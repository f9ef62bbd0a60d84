package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	_ "github.com/go-sql-driver/mysql" // registers "mysql"
)

// MySQL is a MariaDB server, or MySQL's own where WEIR_MYSQLD names its mysqld.
// The user root needs no password.
type MySQL struct {
	*Process
	Addr string // 127.0.0.1:port

	t         TB
	program   string
	args      []string
	databases atomic.Int64
}

// StartMySQL starts a private server with extra flags, such as
// "--innodb-buffer-pool-size=1G". Tests that do not stop it share one through
// MySQLDatabase.
func StartMySQL(t TB, flags ...string) *MySQL {
	t.Helper()
	dir, port := ScratchDir(t), FreePort(t)
	data := filepath.Join(dir, "data")
	must(t, os.Mkdir(data, 0o700))
	m := &MySQL{Addr: loopback(port), t: t, program: mysqlProgram(t)}
	m.args = []string{
		"--no-defaults", "--datadir=" + data, "--tmpdir=" + dir, "--socket=" + filepath.Join(dir, "socket"),
		"--bind-address=127.0.0.1", "--port=" + strconv.Itoa(port), "--max-connections=1000",
		"--character-set-server=utf8mb4",
	}
	if os.Geteuid() == 0 {
		m.args = append(m.args, "--user=root")
	}
	if os.Getenv("WEIR_MYSQLD") == "" {
		// With no accounts, MariaDB starts on an empty folder, which saves seconds.
		m.args = append(m.args, "--skip-grant-tables")
	} else {
		m.args = append(m.args, "--mysqlx=OFF")
		runToEnd(t, exec.Command(m.program, slices.Concat(m.args, []string{"--initialize-insecure"})...))
	}
	m.args = append(m.args, flags...)
	m.Restart()
	return m
}

func mysqlProgram(t TB) string {
	t.Helper()
	if program := os.Getenv("WEIR_MYSQLD"); program != "" {
		return program
	}
	return Need(t, "mariadbd")
}

// Restart kills the server if it runs, and starts it on the same port and data.
func (m *MySQL) Restart() {
	m.t.Helper()
	if m.Process != nil {
		m.Kill()
	}
	m.Process = Start(m.t, exec.Command(m.program, m.args...))
	m.Await(func() bool { return execOnce("mysql", mysqlDatabase(m.Addr, "").DSN, "do 1") == nil })
}

// Database creates an empty database.
func (m *MySQL) Database(t TB) Database {
	t.Helper()
	name := fmt.Sprintf("test%d", m.databases.Add(1))
	must(t, execOnce("mysql", mysqlDatabase(m.Addr, "").DSN, "create database "+name))
	return mysqlDatabase(m.Addr, name)
}

func mysqlDatabase(addr, name string) Database {
	return Database{
		Addr: addr, Name: name, driver: "mysql",
		URL: "mysql://root@" + addr + "/" + name,
		DSN: "root@tcp(" + addr + ")/" + name,
	}
}

var sharedMySQL struct {
	sync.Mutex
	server *MySQL
}

// MySQLDatabase creates an empty database on a server that the tests of this
// process share.
func MySQLDatabase(t TB) Database {
	t.Helper()
	sharedMySQL.Lock()
	defer sharedMySQL.Unlock()
	if sharedMySQL.server == nil {
		sharedMySQL.server = StartMySQL(&processLong{TB: t})
	}
	return sharedMySQL.server.Database(t)
}

// EachStore runs test on both of Weir's stores. It passes the config's
// `database` value: empty for SQLite, or a mysql:// URL.
func EachStore(t *testing.T, test func(t *testing.T, database string)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, "") })
	t.Run("mysql", func(t *testing.T) { test(t, MySQLDatabase(t).URL) })
}
