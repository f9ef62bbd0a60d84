package main

import (
	"fmt"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirproject/weir/internal/control"
)

func addTermsFlags(cmd *cobra.Command, terms *control.Terms) {
	cmd.Flags().StringVar(&terms.For, "for", "", "end by itself after this `duration`, such as 15m")
	cmd.Flags().StringVar(&terms.Reason, "reason", "", "why, for the record")
}

func switchCommand(g *globals) *cobra.Command {
	var terms control.Terms
	turn := func(state string) *cobra.Command {
		return &cobra.Command{
			Use: state + " NAME", Short: "Turn a feature or a source " + state + " on every node", Args: cobra.ExactArgs(1),
			RunE: func(cmd *cobra.Command, args []string) error {
				return g.call(cmd, http.MethodPut, "/api/switches/"+url.PathEscape(args[0]), control.SwitchRequest{On: state == "on", Terms: terms}, nil)
			},
		}
	}
	off := turn("off")
	addTermsFlags(off, &terms)
	list := &cobra.Command{
		Use: "list", Short: "List the switches", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var list control.SwitchList
			if err := g.call(cmd, http.MethodGet, "/api/switches", nil, &list); err != nil {
				return err
			}
			t := newTable(cmd, "NAME", "STATE", "UNTIL", "BY", "REASON")
			for _, s := range list.Switches {
				t.row(s.Name, map[bool]string{true: "on", false: "off"}[s.On], localTime(s.Until), s.By, s.Reason)
			}
			return t.Flush()
		},
	}
	return group("switch", "Turn features and sources off and on", list, turn("on"), off)
}

func blockCommand(g *globals) *cobra.Command {
	var request control.BlockRequest
	add := &cobra.Command{
		Use: "add", Short: "Block an address range or a user on every public listener", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return g.call(cmd, http.MethodPost, "/api/blocks", request, nil)
		},
	}
	addTermsFlags(add, &request.Terms)
	lift := &cobra.Command{
		Use: "lift", Short: "Lift a block", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			query := url.Values{"address": {request.Address}, "user": {request.User}}
			return g.call(cmd, http.MethodDelete, "/api/blocks?"+query.Encode(), nil, nil)
		},
	}
	for _, cmd := range []*cobra.Command{add, lift} {
		cmd.Flags().StringVar(&request.Address, "address", "", "an address or a `range`, such as 203.0.113.0/24")
		cmd.Flags().StringVar(&request.User, "user", "", "a token's `subject`")
	}
	list := &cobra.Command{
		Use: "list", Short: "List the blocks", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var list control.BlockList
			if err := g.call(cmd, http.MethodGet, "/api/blocks", nil, &list); err != nil {
				return err
			}
			t := newTable(cmd, "ADDRESS", "USER", "UNTIL", "BY", "REASON")
			for _, b := range list.Blocks {
				t.row(b.Address, b.User, localTime(b.Until), b.By, b.Reason)
			}
			return t.Flush()
		},
	}
	return group("block", "Keep addresses and users out", add, lift, list)
}

func backOffCommand(g *globals) *cobra.Command {
	const path = "/api/backoff"
	var request control.BackOffRequest
	var retryAfter time.Duration
	set := &cobra.Command{
		Use: "set", Short: "Answer a share of requests with 429 and Retry-After", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			request.RetryAfter = int(math.Ceil(retryAfter.Seconds()))
			return g.call(cmd, http.MethodPut, path, request, nil)
		},
	}
	set.Flags().Float64Var(&request.Share, "share", 0, "the share of requests to send away, above 0 and up to 1")
	set.Flags().DurationVar(&retryAfter, "retry-after", 10*time.Second, "how long clients are told to wait")
	set.Flags().StringSliceVar(&request.Services, "service", nil, "only on these: links, gateway, push")
	addTermsFlags(set, &request.Terms)
	lift := &cobra.Command{
		Use: "lift", Short: "Lift the order", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return g.call(cmd, http.MethodDelete, path, nil, nil) },
	}
	show := &cobra.Command{
		Use: "show", Short: "Show the order in force", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var order control.BackOffOrder
			if err := g.call(cmd, http.MethodGet, path, nil, &order); err != nil {
				return err
			}
			if order.Share == 0 {
				fmt.Fprintln(cmd.OutOrStdout(), "no back-off order is in force")
				return nil
			}
			t := newTable(cmd, "ORDER", "UNTIL", "BY", "REASON")
			t.row(order.String(), localTime(order.Until), order.By, order.Reason)
			return t.Flush()
		},
	}
	return group("backoff", "Calm clients that keep refreshing", set, lift, show)
}
