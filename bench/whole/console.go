package whole

import (
	"fmt"

	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/testbed"
	"github.com/weirproject/weir/internal/testbed/browser"
)

// consolePages load each page of the console afresh, until it shows its data.
func (s *site) consolePages(b *harness.B) []feature {
	tab, root := browser.Start(b), s.scheme+s.Admin+"/"
	run := func(script string) bool {
		result, err := chromedp.Run(tab, chromedp.Evaluate[bool](script))
		return err == nil && result
	}
	// The site's certificate is self-signed.
	_, err := chromedp.Call(tab, security.SetIgnoreCertificateErrors, security.SetIgnoreCertificateErrorsParams{Ignore: true})
	b.Must(err)
	b.Must(chromedp.Do(tab, chromedp.Navigate(root)))
	testbed.Eventually(b, "the sign-in form", func() bool {
		return run(fmt.Sprintf(`document.querySelector('input').value = %q; document.querySelector('form').requestSubmit(); true`, s.AdminKey))
	})
	testbed.Eventually(b, "a session", func() bool { return run(`document.body.innerText.includes('Sign out')`) })

	page := func(name, address, want string) feature {
		return feature{"Console: " + name, func(n int) error {
			err := chromedp.Do(tab, chromedp.Navigate(fmt.Sprintf("%s?%s%d#%s", root, name[:3], n, address)))
			testbed.Eventually(b, "the page to show "+want, func() bool { return err != nil || run(fmt.Sprintf(`document.body.innerText.includes(%q)`, want)) })
			return err
		}}
	}
	return []feature{
		page("overview", "overview", "hooks"),
		page("links", "links", "shop.example.com"),
		page("one link", "links?code=k0", "shop.example.com"),
		page("outbox", "outbox", "hooks"),
		page("controls", "controls", "blocked0"),
	}
}
