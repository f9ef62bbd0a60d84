// Command weir runs and operates Weir.
package main

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by the linker in a packaged build.
var release string

func main() {
	if err := newRoot().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "weir:", err)
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	g := new(globals)
	root := &cobra.Command{
		Use:           "weir",
		Short:         "A gateway, short links, WebSocket push and an outbox that keep working under overload",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	g.addFlags(root)
	root.AddCommand(
		serveCommand(g), checkCommand(g), tokenCommand(g), reloadCommand(g), statusCommand(g),
		linksCommand(g), publishCommand(g), deliveriesCommand(g),
		switchCommand(g), blockCommand(g), backOffCommand(g), keysCommand(g),
		backupCommand(g), restoreCommand(g), schemaCommand(),
		&cobra.Command{
			Use: "version", Short: "Print the version", Args: cobra.NoArgs,
			Run: func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), "weir", version()) },
		},
	)
	return root
}

// group returns a command that only holds others, and fails on an unknown one.
func group(name, summary string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: summary, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
