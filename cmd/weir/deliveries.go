package main

import "github.com/spf13/cobra"

func deliveriesCommand(*globals) *cobra.Command { return group("deliveries", "") }
