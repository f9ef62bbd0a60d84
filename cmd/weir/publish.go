package main

import "github.com/spf13/cobra"

func publishCommand(*globals) *cobra.Command { return group("publish", "") }
