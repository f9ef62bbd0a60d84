package main

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirproject/weir/internal/admin"
)

func keysCommand(g *globals) *cobra.Command {
	var scopes []string
	add := &cobra.Command{
		Use: "add NAME", Short: "Make a key and print it, once", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request := admin.KeyRequest{Name: args[0]}
			for _, scope := range scopes {
				request.Scopes = append(request.Scopes, admin.Scope(scope))
			}
			var key admin.NewKey
			if err := g.call(cmd, http.MethodPost, "/api/keys", request, &key); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), key.Secret)
			return nil
		},
	}
	add.Flags().StringSliceVar(&scopes, "scope", []string{"read"}, "what the key may do: links, publish, deliveries, read, admin")
	list := &cobra.Command{
		Use: "list", Short: "List the keys", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var list admin.KeyList
			if err := g.call(cmd, http.MethodGet, "/api/keys", nil, &list); err != nil {
				return err
			}
			t := newTable(cmd, "NAME", "SCOPES", "CREATED", "BY")
			for _, key := range list.Keys {
				t.row(key.Name, strings.Trim(fmt.Sprint(key.Scopes), "[]"), localTime(key.CreatedAt), key.CreatedBy)
			}
			return t.Flush()
		},
	}
	revoke := &cobra.Command{
		Use: "revoke NAME", Short: "Revoke a key on every node", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return g.call(cmd, http.MethodDelete, "/api/keys/"+url.PathEscape(args[0]), nil, nil)
		},
	}
	return group("keys", "Manage the admin API's keys", add, list, revoke)
}
