// Package browser starts Chromium for tests.
package browser

import (
	"context"
	"os"

	"github.com/chromedp/chromedp"

	"github.com/weirproject/weir/internal/testbed"
)

// Start returns a tab in a headless browser, which closes when the test ends.
func Start(t testbed.TB) context.Context {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testbed.Need(t, "chromium")), chromedp.WSURLReadTimeout(testbed.Patience),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.DisableGPU,
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0)) // as root it does not start otherwise
	ctx, cancel := context.WithTimeout(context.Background(), 10*testbed.Patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	tab, cancel := chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return tab
}
