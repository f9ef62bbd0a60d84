package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	_ "github.com/go-sql-driver/mysql" // registers "mysql"
)

// MySQL is a MariaDB server, or MySQL's own where WEIR_MYSQLD names its mysqld.
// The user root needs no password.
type MySQL struct {
	sqlServer

	t       TB
	program string
	args    []string
}

// StartMySQL starts a private server with extra flags, such as
// "--innodb-buffer-pool-size=1G". Tests that do not stop it share one through
// MySQLDatabase.
func StartMySQL(t TB, flags ...string) *MySQL {
	t.Helper()
	dir, port := ScratchDir(t), FreePort(t)
	data := filepath.Join(dir, "data")
	must(t, os.Mkdir(data, 0o700))
	m := &MySQL{sqlServer: sqlServer{Addr: loopback(port), named: mysqlDatabase}, t: t, program: mysqlProgram(t)}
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
	m.Await(m.answers)
}

func mysqlDatabase(addr, name string) Database {
	return Database{
		Addr: addr, Name: name, driver: "mysql",
		URL: "mysql://root@" + addr + "/" + name,
		DSN: "root@tcp(" + addr + ")/" + name,
	}
}

var sharedMySQL sharedServer

// MySQLDatabase creates an empty database on a server that the tests of this
// process share.
func MySQLDatabase(t TB) Database {
	t.Helper()
	return sharedMySQL.database(t, func(t TB) *sqlServer { return &StartMySQL(t).sqlServer })
}

// EachStore runs test on both of Weir's stores. It passes the config's
// `database` value: empty for SQLite, or a mysql:// URL.
func EachStore(t *testing.T, test func(t *testing.T, database string)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, "") })
	t.Run("mysql", func(t *testing.T) { test(t, MySQLDatabase(t).URL) })
}
