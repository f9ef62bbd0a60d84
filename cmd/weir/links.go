package main

import "github.com/spf13/cobra"

func linksCommand(*globals) *cobra.Command { return group("links", "") }
