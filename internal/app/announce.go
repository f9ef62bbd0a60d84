package app

import (
	"fmt"
	"strings"
)

// announce prints where the node listens and what to try next.
func (a *App) announce() {
	var text strings.Builder
	fmt.Fprintf(&text, "Weir %s is running, with its data in %s.\n\n", a.options.Version, a.options.Data)
	for _, l := range a.listeners {
		url := l.Config.URL()
		switch l.Name() {
		case "push":
			url = "ws" + strings.TrimPrefix(url, "http") + "/connection/websocket"
		case "diagnostics":
			url += "/metrics"
		}
		fmt.Fprintf(&text, "  %-12s %s\n", l.Name(), url)
	}
	text.WriteString("\nTry, in another terminal in this folder:\n\n")
	if a.runs("links") {
		text.WriteString("  weir links add https://example.com\n")
	}
	if a.runs("push") {
		text.WriteString("  weir token 42\n  weir publish live:demo '{\"text\":\"hello\"}'\n")
	}
	text.WriteString("  weir status\n")
	fmt.Fprintln(a.options.Out, text.String())
	a.logWarnings(a.reloader.warnings)
}
