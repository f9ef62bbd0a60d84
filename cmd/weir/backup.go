package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weirproject/weir/internal/app"
)

func backupCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "backup FILE", Short: "Copy the SQLite store to a new file, also while it is serving", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := g.loadConfig()
			if err != nil {
				return err
			}
			if err := app.Backup(cmd.Context(), cfg, g.dataDir(), args[0]); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "backed up to", args[0])
			return nil
		},
	}
}

func restoreCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "restore FILE", Short: "Put a backup in place of the stopped server's store", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := g.loadConfig()
			if err != nil {
				return err
			}
			kept, err := app.Restore(cmd.Context(), cfg, g.dataDir(), args[0])
			if err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "restored", args[0])
			if kept != "" {
				fmt.Fprintln(cmd.OutOrStdout(), "the store it replaced is kept as", kept)
			}
			return nil
		},
	}
}
