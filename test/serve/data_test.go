package serve_test

import (
	"net/http"
	"path/filepath"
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
	weir := testbed.StartWeir(t, testbed.WeirOptions{})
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

	if a, b := get("http://"+weir.Links+"/"+kept.Code), get("http://"+weir.Links+"/"+later.Code); a.Status != http.StatusFound || b.Status != http.StatusNotFound {
		t.Errorf("the link from before got %d, and the one from after %d", a.Status, b.Status)
	}
	if next := publish(weir); next.Offset != 2 || next.Epoch == first.Epoch || next.Epoch == "" {
		t.Errorf("published at %+v after %+v", next, first)
	}
}
