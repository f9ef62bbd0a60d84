package testbed

import (
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"

	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx"
)

// Postgres is a PostgreSQL server. The user postgres needs no password.
type Postgres struct{ sqlServer }

// StartPostgres starts a private server with extra flags, such as
// "--max_connections=20". Tests that do not stop it share one through
// PostgresDatabase.
func StartPostgres(t TB, flags ...string) *Postgres {
	t.Helper()
	dir, port, owner := ScratchDir(t), FreePort(t), unprivileged(t)
	if owner != nil {
		must(t, os.Chown(dir, int(owner.Uid), int(owner.Gid)))
	}
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(Need(t, program), append([]string{"-D", "data"}, args...)...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: owner}
		return cmd
	}
	runToEnd(t, command("initdb", "--username=postgres", "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8"))
	args := []string{"-h", "127.0.0.1", "-p", strconv.Itoa(port), "-k", "", "-F", "--max_connections=300", "--dynamic_shared_memory_type=mmap"}
	p := &Postgres{sqlServer{Addr: loopback(port), named: postgresDatabase, Process: Start(t, command("postgres", append(args, flags...)...))}}
	// An immediate shutdown gives back the shared memory that SIGKILL would leak.
	t.Cleanup(func() { p.Signal(syscall.SIGQUIT); p.Wait() })
	p.Await(p.answers)
	return p
}

// unprivileged returns whom to run as, since PostgreSQL refuses root. It is nil
// for any other user.
func unprivileged(t TB) *syscall.Credential {
	t.Helper()
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	must(t, err)
	uid, err := strconv.Atoi(nobody.Uid)
	must(t, err)
	gid, err := strconv.Atoi(nobody.Gid)
	must(t, err)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

func postgresDatabase(addr, name string) Database {
	url := "postgres://postgres@" + addr + "/" + name + "?sslmode=disable"
	return Database{Addr: addr, Name: name, URL: url, DSN: url, driver: "pgx"}
}

var sharedPostgres sharedServer

// PostgresDatabase creates an empty database on a server that the tests of this
// process share.
func PostgresDatabase(t TB) Database {
	t.Helper()
	return sharedPostgres.database(t, func(t TB) *sqlServer { return &StartPostgres(t).sqlServer })
}
