package testbed

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestRedisRestartsOnItsPortBehindAProxy(t *testing.T) {
	redis := StartRedis(t)
	proxy := StartProxy(t, redis.Addr)
	through := &Redis{Addr: proxy.Addr}
	kill := func() { redis.Kill() } // a method value would keep the first process
	for name, fault := range map[string]func(){"refuse": proxy.Refuse, "black hole": proxy.BlackHole, "kill": kill} {
		fault()
		if through.answers() {
			t.Errorf("%s: Redis still answers", name)
		}
		proxy.Heal()
		redis.Restart()
		Eventually(t, "an answer through the proxy", through.answers)
	}
}

func TestEachDatabaseIsEmpty(t *testing.T) {
	for name, create := range map[string]func(TB) Database{"mysql": MySQLDatabase, "postgres": PostgresDatabase} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			create(t).Exec(t, "create table things (id int)")
			if _, err := create(t).Open(t).Exec("create table things (id int)"); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestServersDoNotOutliveAKilledTest(t *testing.T) {
	if os.Getenv("TESTBED_VICTIM") != "" {
		os.Stdout.WriteString(StartRedis(t).Addr)
		must(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
		select {}
	}
	Need(t, "redis-server")
	victim := exec.Command(os.Args[0], "-test.run="+t.Name())
	victim.Env = append(os.Environ(), "TESTBED_VICTIM=1")
	addr := Run(t, victim).Stdout
	if !strings.HasPrefix(addr, "127.0.0.1:") {
		t.Fatalf("the victim printed %q", addr)
	}
	Eventually(t, "Redis to be gone", func() bool { return !Listening(addr) })
}

func TestConfigKeepsWhatIsGivenAndItsPorts(t *testing.T) {
	w := PrepareWeir(t, WeirOptions{
		Config: "admin: {key: '${KEY}'}\nlinks: {listen: '127.0.0.1:1'}\nshutdown: {delay: 2s}\npush:\n",
		Env:    []string{"KEY=secret"},
	})
	if w.AdminKey != "secret" || w.Links != "127.0.0.1:1" {
		t.Errorf("key %q, links on %s", w.AdminKey, w.Links)
	}
	push := w.Push
	for _, delay := range []string{"delay: 2s", "delay: 0s"} {
		text, err := os.ReadFile(w.ConfigFile)
		must(t, err)
		if !strings.Contains(string(text), delay) || !strings.Contains(string(text), push) {
			t.Errorf("want %s and %s in:\n%s", delay, push, text)
		}
		w.WriteConfig("")
	}
}
