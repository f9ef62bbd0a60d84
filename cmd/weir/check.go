package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weirproject/weir/internal/config"
)

func checkCommand(g *globals) *cobra.Command {
	var listenHost string
	var strict bool
	cmd := &cobra.Command{
		Use: "check", Short: "Check and audit the config", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			source, err := config.Read(g.configFile())
			if err != nil {
				return err
			}
			_, problems := config.Load(source, listenHost)
			errs, warnings := 0, 0
			for _, problem := range problems {
				if problem.Warning {
					warnings++
					fmt.Fprintln(cmd.OutOrStdout(), "warning:", problem)
				} else {
					errs++
					fmt.Fprintln(cmd.OutOrStdout(), "error:", problem)
				}
			}
			name := cmp.Or(source.File, "the default config")
			if errs > 0 || strict && warnings > 0 {
				return fmt.Errorf("%s has %s and %s", name, count(errs, "error"), count(warnings, "warning"))
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s is valid, with %s\n", name, count(warnings, "warning"))
			return nil
		},
	}
	cmd.Flags().StringVar(&listenHost, "listen-host", "", "check with every listener moved to this `host`")
	cmd.Flags().BoolVar(&strict, "strict", false, "fail on a warning too")
	return cmd
}

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print the JSON Schema of weir.yaml, for editors", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			schema, err := config.Schema()
			if err == nil {
				_, err = cmd.OutOrStdout().Write(schema)
			}
			return err
		},
	}
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
