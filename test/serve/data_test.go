package serve_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weirproject/weir/internal/testbed"
)

type position struct {
	Offset int    `json:"offset"`
	Epoch  string `json:"epoch"`
}

func publish(weir *testbed.Weir) position {
	var answer struct{ Result position }
	weir.JSON("POST", "/api/publish", `{"channel":"chat","data":"hello"}`, &answer)
	return answer.Result
}

func TestARestoreBringsBackARunningStoresBackupWithANewEpoch(t *testing.T) {
	t.Parallel()
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true})
	backup := filepath.Join(t.TempDir(), "backup.db")
	kept, first := addLink(weir), publish(weir)
	weir.CLI("backup", backup)
	later := addLink(weir)
	publish(weir)

	wantOneLine(t, weir.Run("restore", backup), "is using the data folder")
	weir.Kill() // leaves a log that must not reach the restored store
	wantOneLine(t, weir.Run("restore", weir.ConfigFile), "is not a Weir store")
	weir.CLI("restore", backup)
	weir.Restart()

	if a, b := follow(t, weir, kept), follow(t, weir, later); a != http.StatusFound || b != http.StatusNotFound {
		t.Errorf("the link from before got %d, and the one from after %d", a, b)
	}
	if next := publish(weir); next.Offset != 2 || next.Epoch == first.Epoch || next.Epoch == "" {
		t.Errorf("published at %+v after %+v", next, first)
	}
}

func TestAFullDiskRefusesWritesClearlyWhileRedirectsGoOn(t *testing.T) {
	t.Parallel()
	// The server gets a small disk of its own, which no other process sees.
	data := t.TempDir()
	launcher := []string{"unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"`, data}
	if output, err := exec.Command(launcher[0], append(launcher[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("needs Linux user namespaces: %v %s", err, output)
	}
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true, DataDir: data, Launcher: launcher, Config: "admin: {key: " + strings.Repeat("k", 32) + "}"})
	l := addLink(weir)
	ballast := fmt.Sprintf("/proc/%d/root%s/ballast", weir.PID, data)
	if err := os.WriteFile(ballast, make([]byte, 8<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}

	var refusal testbed.Answer
	testbed.Eventually(t, "a refused write", func() bool {
		refusal = weir.Call("POST", "/api/links", `{"url":"https://example.com/more"}`)
		return refusal.Status != http.StatusCreated
	})
	if refusal.Status != http.StatusInsufficientStorage || !strings.Contains(refusal.Body, "disk is full") {
		t.Errorf("a write got %+v", refusal)
	}
	if awaitRedirect(t, weir, l); !weir.Ready() {
		t.Error("the node is not ready")
	}
	testbed.Eventually(t, "the click's flush to fail", func() bool { return weir.Metric("weir_links_click_flush_failures_total") > 0 })
	if err := os.Remove(ballast); err != nil {
		t.Fatal(err)
	}
	testbed.Eventually(t, "a write", func() bool {
		return weir.Call("POST", "/api/links", `{"url":"https://example.com/more"}`).Status == http.StatusCreated
	})
	testbed.Eventually(t, "the click to be stored", func() bool { return clicksOn(weir, l) == 1 })
}
