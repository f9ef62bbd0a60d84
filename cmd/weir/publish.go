package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/spf13/cobra"
)

func publishCommand(g *globals) *cobra.Command {
	var request struct {
		Channel        string            `json:"channel"`
		Data           json.RawMessage   `json:"data"`
		Tags           map[string]string `json:"tags,omitempty"`
		IdempotencyKey string            `json:"idempotency_key,omitempty"`
	}
	cmd := &cobra.Command{
		Use: "publish CHANNEL JSON", Short: "Publish a message to a push channel; - reads it from standard input", Args: cobra.ExactArgs(2),
		Example: "  weir publish live:demo '{\"text\":\"hello\"}'\n  weir publish 'notice:alerts#42' - < notice.json",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.Channel, request.Data = args[0], []byte(args[1]); args[1] == "-" {
				if request.Data, err = io.ReadAll(cmd.InOrStdin()); err != nil {
					return err
				}
			}
			if err := json.Unmarshal(request.Data, new(json.RawMessage)); err != nil {
				return fmt.Errorf(`the message is not JSON (plain text needs quotes, as in '"hello"'): %w`, err)
			}
			var answer struct {
				Result json.RawMessage
				Error  *struct{ Message string }
			}
			if err := g.call(cmd, http.MethodPost, "/api/publish", request, &answer); err != nil {
				return err
			}
			if answer.Error != nil {
				return errors.New(answer.Error.Message)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s\n", answer.Result)
			return nil
		},
	}
	cmd.Flags().StringToStringVar(&request.Tags, "tag", nil, "a tag to send with it, as `name=value`")
	cmd.Flags().StringVar(&request.IdempotencyKey, "idempotency-key", "", "publish only once for this `key`")
	return cmd
}
