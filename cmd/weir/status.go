package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirproject/weir/internal/console"
)

func statusCommand(g *globals) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "status", Short: "Show the last seconds of traffic, the dependencies and the nodes", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var overview console.Overview
			if err := g.call(cmd, http.MethodGet, "/api/overview", nil, &overview); err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(overview)
			}
			return printOverview(cmd, overview)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the API's answer")
	return cmd
}

func printOverview(cmd *cobra.Command, o console.Overview) error {
	rate := func(r float64) string { return fmt.Sprintf("%.1f", r) }
	ms := func(ms float64) string { return strconv.FormatFloat(ms, 'f', 1, 64) + "ms" }

	t := newTable(cmd, "TRAFFIC", "PER SECOND", "FAILED", "FALLBACKS", "P50", "P99")
	for _, f := range slices.Concat(o.Services, o.Routes) {
		t.row(f.Name, rate(f.PerSecond), rate(f.FailedPerSecond), rate(f.FallbacksPerSecond), ms(f.Latency.P50), ms(f.Latency.P99))
	}
	t.row()
	t.row("DEPENDENCY", "PER SECOND", "SLOTS", "QUEUED", "WAIT P99", "RUN P99", "TIMEOUT", "SUGGESTED", "STATE")
	for _, d := range o.Dependencies {
		suggested := ""
		if d.SuggestedTimeout > 0 {
			suggested = fmt.Sprint(d.SuggestedTimeout, "ms")
		}
		t.row(d.Name, rate(d.PerSecond), fmt.Sprintf("%d/%d", d.InFlight, d.Limit), strconv.Itoa(d.Queued),
			ms(d.Wait.P99), ms(d.Run.P99), fmt.Sprint(d.Timeout, "ms"), suggested, cmp.Or(d.Trouble, "ok"))
	}
	t.row()
	t.row("NODE", "HOST", "VERSION", "SERVICES", "STARTED", "STATE", "PUSH CLIENTS")
	for _, n := range o.Nodes {
		state := "serving"
		if n.Draining {
			state = "draining"
		}
		clients := ""
		if n.Push != nil {
			clients = fmt.Sprintf("%d, %d slow", n.Push.Connections, n.Push.SlowConnections)
		}
		t.row(n.ID, n.Host, n.Version, strings.Join(n.Services, ","), localTime(n.StartedAt), state, clients)
	}
	if o.Partial {
		t.row("The database does not answer, so other nodes are not shown.")
	}
	return t.Flush()
}
