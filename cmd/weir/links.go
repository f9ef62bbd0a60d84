package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirproject/weir/internal/links"
)

func linksCommand(g *globals) *cobra.Command {
	return group("links", "Manage short links", addLinkCommand(g), listLinksCommand(g), importLinksCommand(g), exportLinksCommand(g))
}

func addLinkCommand(g *globals) *cobra.Command {
	var request links.NewLink
	var expires string
	var maxClicks int64
	var forwardQuery bool
	cmd := &cobra.Command{
		Use: "add URL", Short: "Make a short link and print it", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.URL, request.ForwardQuery = args[0], &forwardQuery
			if cmd.Flags().Changed("max-clicks") {
				request.MaxClicks = &maxClicks
			}
			if expires != "" {
				at, err := parseExpiry(expires)
				if err != nil {
					return err
				}
				request.ExpiresAt = &at
			}
			var link links.Link
			if err := g.call(cmd, http.MethodPost, "/api/links", request, &link); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), link.ShortURL)
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Code, "code", "", "a custom `code` (default: six random characters)")
	flags.StringVar(&request.Domain, "domain", "", "one of the configured `host`s")
	flags.StringVar(&request.Title, "title", "", "a `title`, for lists and search")
	flags.StringSliceVar(&request.Tags, "tag", nil, "a `tag`; may be repeated")
	flags.StringVar(&expires, "expires", "", "`when` it stops working: 72h, or 2027-01-31T12:00:00Z")
	flags.Int64Var(&maxClicks, "max-clicks", 0, "how many people may follow it")
	flags.BoolVar(&forwardQuery, "forward-query", true, "add a visitor's query to the URL")
	return cmd
}

func parseExpiry(text string) (time.Time, error) {
	if lifetime, err := time.ParseDuration(text); err == nil {
		return time.Now().Add(lifetime), nil
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return at, fmt.Errorf("--expires: %q is neither a duration such as 72h nor a time such as 2027-01-31T12:00:00Z", text)
	}
	return at, nil
}

func listLinksCommand(g *globals) *cobra.Command {
	const maxPage = 1000
	var tags []string
	var domain string
	var limit int
	var asJSON bool
	cmd := &cobra.Command{
		Use: "list [SEARCH]...", Short: "List or search links, the last added first",
		RunE: func(cmd *cobra.Command, args []string) error {
			query := url.Values{"search": {strings.Join(args, " ")}, "tag": tags, "domain": {domain}}
			var found []links.Link
			for more := true; more; {
				query.Set("limit", strconv.Itoa(min(limit-len(found), maxPage)))
				var page links.LinkPage
				if err := g.call(cmd, http.MethodGet, "/api/links?"+query.Encode(), nil, &page); err != nil {
					return err
				}
				found = append(found, page.Links...)
				query.Set("cursor", page.Next)
				if more = page.Next != ""; more && len(found) >= limit {
					defer fmt.Fprintln(cmd.ErrOrStderr(), "There are more; raise --limit to see them.")
					break
				}
			}
			return printLinks(cmd, found, asJSON)
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&tags, "tag", nil, "only links with this `tag`; may be repeated")
	flags.StringVar(&domain, "domain", "", "only links on this `host`")
	flags.IntVar(&limit, "limit", 50, "the most links to print")
	flags.BoolVar(&asJSON, "json", false, "print each link as a line of JSON")
	return cmd
}

func printLinks(cmd *cobra.Command, list []links.Link, asJSON bool) error {
	if asJSON {
		lines := json.NewEncoder(cmd.OutOrStdout())
		lines.SetEscapeHTML(false)
		for _, link := range list {
			if err := lines.Encode(link); err != nil {
				return err
			}
		}
		return nil
	}
	t := newTable(cmd, "LINK", "CLICKS", "CREATED", "TITLE", "URL")
	for _, link := range list {
		t.row(link.ShortURL, strconv.FormatInt(link.Clicks, 10), localTime(link.CreatedAt), fmt.Sprintf("%.40s", link.Title), link.URL)
	}
	return t.Flush()
}
