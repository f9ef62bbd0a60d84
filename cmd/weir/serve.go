package main

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirproject/weir/internal/app"
)

func serveCommand(g *globals) *cobra.Command {
	var listenHost string
	cmd := &cobra.Command{
		Use:       "serve [links] [push] [gateway] [outbox]",
		Short:     "Run the named services, or all of them",
		ValidArgs: app.ServiceNames(),
		RunE: func(cmd *cobra.Command, services []string) error {
			return app.Serve(app.Options{
				ConfigFile: cmp.Or(g.config, defaultConfigFile), ConfigAwaited: g.configFile() == "",
				Data: g.dataDir(), ListenHost: listenHost, Services: services,
				Version: version(), Out: cmd.OutOrStdout(), Log: cmd.ErrOrStderr(),
			})
		},
	}
	cmd.Flags().StringVar(&listenHost, "listen-host", "", "move every listener to this `host`, such as 0.0.0.0")
	return cmd
}

func reloadCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "reload", Short: "Have the running server read its config file again", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var result app.Reloaded
			if err := g.call(cmd, http.MethodPost, "/api/reload", nil, &result); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "reloaded")
			if len(result.NeedsRestart) > 0 {
				fmt.Fprintln(cmd.OutOrStdout(), "these changes wait for a restart:", strings.Join(result.NeedsRestart, ", "))
			}
			return nil
		},
	}
}
