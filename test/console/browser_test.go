// Package console_test uses the console in Chromium, against the built binary.
// With WEIR_SCREENSHOTS set to a folder, it leaves pictures of the pages there.
package console_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/weirproject/weir/internal/testbed"
	"github.com/weirproject/weir/internal/testbed/browser"
)

type page struct {
	t   *testing.T
	tab context.Context
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, weir *testbed.Weir) page {
	p := page{t, browser.Start(t)}
	p.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate("http://"+weir.Admin+"/"))
	p.eval(`window.faults = [];
		addEventListener('error', (e) => faults.push(e.message));
		addEventListener('unhandledrejection', (e) => faults.push(String(e.reason)));
		addEventListener('securitypolicyviolation', (e) => faults.push(e.violatedDirective))`)
	return p
}

func (p page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	must(p.t, chromedp.Do(p.tab, steps...))
}

func (p page) eval(script string) string {
	p.t.Helper()
	result, err := chromedp.Run(p.tab, chromedp.Evaluate[string](`{ const result = String((() => { `+script+` })()); result }`))
	must(p.t, err)
	return result
}

// await waits until script returns true.
func (p page) await(what, script string) {
	p.t.Helper()
	defer func() {
		if p.t.Failed() {
			p.t.Log(p.eval(`return faults + '\n' + document.body.innerText`))
		}
	}()
	testbed.Eventually(p.t, what, func() bool { return p.eval(script) == "true" })
}

func (p page) shows(text string) {
	p.t.Helper()
	p.await("the page to show "+text, fmt.Sprintf(`return document.body.innerText.includes(%q)`, text))
}

// focus finds a control by the words that a person would, in the dialog if one is open.
func (p page) focus(selector, words string) {
	p.t.Helper()
	p.await("a control named "+words, fmt.Sprintf(`
		const found = [...(document.querySelector('dialog') ?? document).querySelectorAll(%q)]
			.find((e) => !e.ariaDisabled && (e.ariaLabel ?? e.textContent).startsWith(%q));
		const control = found?.control ?? found;
		control?.focus();
		control?.select?.();
		return Boolean(control) && document.activeElement === control`, selector, words))
}

// press and fill use only the keyboard.
func (p page) press(words string) {
	p.t.Helper()
	p.focus("a, button", words)
	p.do(chromedp.KeyEvent("\r"))
}

func (p page) fill(label, text string) {
	p.t.Helper()
	p.focus("label", label)
	p.do(chromedp.KeyEvent(text))
}

func (p page) signIn(key string) {
	p.t.Helper()
	p.fill("Admin key", key+"\r")
}

// looksRight checks a page on a desktop in light, and on a phone in dark.
func (p page) looksRight(name string) {
	p.t.Helper()
	backgrounds := map[string]bool{}
	for _, look := range []struct {
		scheme string
		width  int64
	}{{"dark", 375}, {"light", 1280}} {
		_, err := chromedp.Call(p.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
		})
		must(p.t, err)
		p.do(chromedp.EmulateViewport(look.width, 800))
		backgrounds[p.eval(`return getComputedStyle(document.body).backgroundColor`)] = true
		if p.eval(`return document.documentElement.scrollWidth > innerWidth`) == "true" {
			p.t.Errorf("%s is wider than %d pixels", name, look.width)
		}
		if folder := os.Getenv("WEIR_SCREENSHOTS"); folder != "" {
			picture, err := chromedp.Run(p.tab, chromedp.FullScreenshot(100))
			must(p.t, err)
			must(p.t, os.WriteFile(filepath.Join(folder, name+"-"+look.scheme+".png"), picture, 0o600))
		}
	}
	if faults := p.eval(`return faults`); faults != "" || len(backgrounds) != 2 {
		p.t.Errorf("%s: script faults %q; backgrounds %v", name, faults, backgrounds)
	}
	if text := p.eval(`return document.body.innerText`); strings.Contains(text, "undefined") || strings.Contains(text, "NaN") || strings.Contains(text, "[object") {
		p.t.Errorf("%s shows a missing value:\n%s", name, text)
	}
}
