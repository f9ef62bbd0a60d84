package push_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/testbed"
	"github.com/weirproject/weir/internal/testbed/browser"
)

// installed copies some files of a Node project to a new folder, and installs its packages there.
func installed(t *testing.T, project string, files ...string) string {
	npm, dir := testbed.Need(t, "npm"), t.TempDir()
	for _, name := range append(files, "package.json") {
		content, err := os.ReadFile(filepath.Join(project, name))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	install := exec.CommandContext(t.Context(), npm, "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline")
	install.Dir = dir
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("npm install: %v\n%s", err, output)
	}
	return dir
}

func TestTheJavaScriptSDKUsesEveryFeature(t *testing.T) {
	t.Parallel()
	node, dir := testbed.Need(t, "node"), installed(t, "testdata/js", "sdk.js")
	s := start(t, `
namespaces:
  room: {presence: true, join_leave: true, client_publish: true}
  notice: {redelivery: {first: 100ms}}`)
	eachFormat(t, func(t *testing.T, format wire.Format) {
		settings, err := json.Marshal(claims{
			"format": format.String(), "url": s.url(), "api": "http://" + s.Admin + "/api", "key": adminKey,
			"tokens": claims{
				"login": token("ann", claims{"channels": []string{"feed-" + format.String()}}),
				"room":  token("ann", claims{"channel": "room:" + format.String()}),
			},
		})
		must(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
		defer cancel()
		output, err := exec.CommandContext(ctx, node, filepath.Join(dir, "sdk.js"), string(settings)).CombinedOutput()
		if err != nil || !strings.HasSuffix(string(output), "done\n") {
			t.Errorf("%v\n%s", err, output)
		}
	})
}

func TestTheChatExampleCatchesUpAfterAReload(t *testing.T) {
	t.Parallel()
	example := filepath.Join(testbed.Root(), "examples", "chat")
	node := testbed.Need(t, "node")
	config, err := os.ReadFile(filepath.Join(example, "weir.yaml"))
	must(t, err)
	s := &server{testbed.StartWeir(t, testbed.WeirOptions{Config: string(config), Services: []string{"push"}, Patient: true}), t}

	port := testbed.FreePort(t)
	backend := exec.Command(node, filepath.Join(installed(t, example, "backend.js", "chat.js", "index.html"), "backend.js"))
	backend.Env = append(os.Environ(), fmt.Sprint("PORT=", port), "WEIR_DATA="+s.DataDir, "WEIR_API=http://"+s.Admin+"/api", "WEIR_PUSH="+s.url())
	addr := fmt.Sprint("127.0.0.1:", port)
	testbed.Start(t, backend).Await(func() bool { return testbed.Listening(addr) })

	ann := browser.Start(t)
	run := func(tab context.Context, script string) string {
		t.Helper()
		result, err := chromedp.Run(tab, chromedp.Evaluate[string](script))
		must(t, err)
		return result
	}
	shows := func(tab context.Context, id, want string) {
		t.Helper()
		testbed.Eventually(t, fmt.Sprintf("#%s shows %q", id, want), func() bool { return run(tab, `document.getElementById('`+id+`').textContent`) == want })
	}
	open := func(tab context.Context, user string) {
		must(t, chromedp.Do(tab, chromedp.Navigate("http://"+addr+"/?user="+user)))
		shows(tab, "status", "Connected as "+user)
	}
	said := ""
	say := func(text string) {
		run(ann, fmt.Sprintf(`text.value = %q; compose.requestSubmit(); ''`, text))
		said += "ann: " + text
		shows(ann, "messages", said)
		testbed.Eventually(t, "the field is cleared", func() bool { return run(ann, `text.value`) == "" })
	}
	open(ann, "ann")
	bob, cancel := chromedp.NewContext(ann)
	defer cancel()
	open(bob, "bob")

	testbed.Eventually(t, "Bob sees Ann type", func() bool {
		run(ann, `text.dispatchEvent(new Event('input')); ''`)
		return run(bob, `document.getElementById('typing').textContent`) == "ann is typing…"
	})
	say("<b>hello</b>")
	shows(bob, "messages", said)

	must(t, chromedp.Do(bob, chromedp.Navigate("about:blank")))
	say("are you there, @bob?")
	open(bob, "bob")
	shows(bob, "messages", said)
	shows(bob, "count", "2")
	shows(bob, "notices", "ann: are you there, @bob?Dismiss")
	run(bob, `document.querySelector('#notices button').click(); ''`)
	shows(bob, "notices", "")
	s.await("weir_push_acks_total", 1)
}
