package main

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirproject/weir/internal/auth"
)

func tokenCommand(g *globals) *cobra.Command {
	var grant auth.Grant
	var extra string
	cmd := &cobra.Command{
		Use: "token USER", Short: "Sign a token for the gateway and push", Args: cobra.ExactArgs(1),
		Example: "  weir token 42\n  weir token 42 --channel live:demo\n  weir token 42 --claims '{\"role\":\"editor\"}'",
		RunE: func(cmd *cobra.Command, args []string) error {
			grant.User = args[0]
			if err := json.Unmarshal([]byte(extra), &grant.Extra); err != nil {
				return fmt.Errorf("--claims must be a JSON object: %w", err)
			}
			cfg, err := g.loadConfig()
			if err != nil {
				return err
			}
			if err := cfg.FillTokenSecret(g.dataDir()); err != nil {
				return err
			}
			token, err := auth.Sign(cfg.Auth, grant)
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), token)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&grant.Channel, "channel", "", "make a subscription token for this push `channel`")
	cmd.Flags().DurationVar(&grant.Lifetime, "ttl", 24*time.Hour, "how long the token lasts; 0 for ever")
	cmd.Flags().StringVar(&extra, "claims", "{}", "further claims, as a `JSON` object")
	return cmd
}
