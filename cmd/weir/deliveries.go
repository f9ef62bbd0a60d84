package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirproject/weir/internal/outbox"
	"github.com/weirproject/weir/internal/setting"
)

const deliveriesPath = "/api/deliveries"

func deliveriesCommand(g *globals) *cobra.Command {
	return group("deliveries", "See and manage the outbox",
		listDeliveriesCommand(g), showDeliveryCommand(g), backlogCommand(g),
		changeDeliveriesCommand(g, "retry", "retried", "Try deliveries again now"),
		changeDeliveriesCommand(g, "discard", "discarded", "Give up on deliveries"))
}

func listDeliveriesCommand(g *globals) *cobra.Command {
	var filter outbox.Filter
	var limit int
	cmd := &cobra.Command{
		Use: "list", Short: "List deliveries, newest first", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			query := url.Values{
				"state": {filter.State}, "source": {filter.Source}, "lane": {filter.Lane}, "cursor": {filter.Cursor}, "limit": {strconv.Itoa(limit)},
			}
			var page outbox.Page
			if err := g.call(cmd, http.MethodGet, deliveriesPath+"?"+query.Encode(), nil, &page); err != nil {
				return err
			}
			t := newTable(cmd, "ID", "SOURCE", "LANE", "STATE", "ATTEMPTS", "ACCEPTED", "PATH", "LAST ANSWER")
			for _, d := range page.Deliveries {
				t.row(d.ID, d.Source, d.Lane, d.State, strconv.Itoa(d.Attempts), localTime(d.AcceptedAt),
					fmt.Sprintf("%.60s", d.Path), fmt.Sprintf("%.60s", lastAnswer(d)))
			}
			err := t.Flush()
			if page.Next != "" {
				fmt.Fprintln(cmd.ErrOrStderr(), "There are more: add --cursor", page.Next)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&filter.State, "state", "", "waiting, parked, delivered or discarded (default: waiting and parked)")
	cmd.Flags().StringVar(&filter.Source, "source", "", "only this source's")
	cmd.Flags().StringVar(&filter.Lane, "lane", "", "only this lane's")
	cmd.Flags().StringVar(&filter.Cursor, "cursor", "", "go on from an earlier list")
	cmd.Flags().IntVar(&limit, "limit", 50, "how many, up to 1000")
	return cmd
}

func lastAnswer(d outbox.Delivery) string {
	switch last := d.LastAttempt; {
	case last == nil:
		return ""
	case last.Status == 0:
		return last.Outcome
	default:
		return strconv.Itoa(last.Status) + " " + last.Answer
	}
}

func showDeliveryCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "show ID", Short: "Show a delivery, with its body and the last answer", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var d outbox.Delivery
			if err := g.call(cmd, http.MethodGet, deliveriesPath+"/"+url.PathEscape(args[0]), nil, &d); err != nil {
				return err
			}
			t := newTable(cmd, "id", d.ID)
			for _, field := range [][]string{
				{"source", d.Source}, {"lane", d.Lane}, {"path", d.Path}, {"idempotency key", d.IdempotencyKey},
				{"state", d.State}, {"attempts", strconv.Itoa(d.Attempts)}, {"accepted", localTime(d.AcceptedAt)},
				{"next attempt", localTime(d.NextAttemptAt)}, {"last answer", lastAnswer(d)}, {"body", string(d.Body)},
			} {
				if field[1] != "" {
					t.row(field...)
				}
			}
			return t.Flush()
		},
	}
}

func backlogCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "backlog", Short: "Count the deliveries of each source and lane", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var backlog outbox.Backlog
			if err := g.call(cmd, http.MethodGet, deliveriesPath+":backlog", nil, &backlog); err != nil {
				return err
			}
			t := newTable(cmd, "SOURCE", "LANE", "WAITING", "PARKED", "SIZE", "OLDEST")
			for _, q := range backlog.Queues {
				if !q.Configured {
					q.Source += " (not in the config)"
				}
				oldest := time.Duration(q.OldestAgeSeconds) * time.Second
				t.row(q.Source, q.Lane, strconv.FormatInt(q.Waiting, 10), strconv.FormatInt(q.Parked, 10), setting.Size(q.Bytes).String(), oldest.String())
			}
			return t.Flush()
		},
	}
}

func changeDeliveriesCommand(g *globals, verb, past, summary string) *cobra.Command {
	var selection outbox.Selection
	cmd := &cobra.Command{
		Use: verb + " (ID... | --source NAME)", Short: summary,
		RunE: func(cmd *cobra.Command, ids []string) error {
			filtered := selection.Source != "" || selection.Lane != "" || cmd.Flags().Changed("state")
			if len(ids) > 0 && filtered || len(ids) == 0 && selection.Source == "" {
				return errors.New("name either deliveries by their ids, or a source with --source")
			}
			var changed int64
			for _, id := range ids {
				if err := g.call(cmd, http.MethodPost, deliveriesPath+"/"+url.PathEscape(id)+"/"+verb, nil, nil); err != nil {
					return stoppedAfter(changed, past, err)
				}
				changed++
			}
			for more := filtered; more; more = selection.Cursor != "" {
				var step outbox.Changed
				if err := g.call(cmd, http.MethodPost, deliveriesPath+":"+verb, selection, &step); err != nil {
					return stoppedAfter(changed, past, err)
				}
				changed, selection.Cursor = changed+step.Changed, step.Next
			}
			fmt.Fprintln(cmd.OutOrStdout(), changed, past)
			return nil
		},
	}
	cmd.Flags().StringVar(&selection.Source, "source", "", "all of this source's")
	cmd.Flags().StringVar(&selection.Lane, "lane", "", "with --source: only this lane's")
	cmd.Flags().StringVar(&selection.State, "state", "parked", "with --source: parked or waiting")
	return cmd
}

func stoppedAfter(changed int64, past string, err error) error {
	if changed == 0 {
		return err
	}
	return fmt.Errorf("%d %s, then: %w", changed, past, err)
}
