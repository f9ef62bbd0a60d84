package push

import (
	"context"
	"errors"
	"io"
	"net/http"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/centrifugal/centrifuge"
	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/sync/errgroup"

	"github.com/weirproject/weir/internal/push/wire"
)

const library = "centrifuge"

// serveLibrary runs the centrifuge library as its docs advise for many
// connections, with the same authentication and JSON decoder as Weir. Its
// arguments are the API's address, the clients' address, and then either
// the two files of TLS or the address of a Redis.
func serveLibrary(args []string) error {
	node, err := centrifuge.New(centrifuge.Config{})
	if err != nil {
		return err
	}
	node.OnConnecting(func(_ context.Context, e centrifuge.ConnectEvent) (centrifuge.ConnectReply, error) {
		var claims jwt.RegisteredClaims
		if _, err := jwt.ParseWithClaims(e.Token, &claims, func(*jwt.Token) (any, error) { return []byte(secret), nil }); err != nil {
			return centrifuge.ConnectReply{}, centrifuge.DisconnectInvalidToken
		}
		credentials := &centrifuge.Credentials{UserID: claims.Subject, ExpireAt: claims.ExpiresAt.Unix()}
		return centrifuge.ConnectReply{Credentials: credentials, ClientSideRefresh: true, MaxMessagesInFrame: -1}, nil
	})
	node.OnConnect(func(client *centrifuge.Client) {
		client.OnSubscribe(func(e centrifuge.SubscribeEvent, answer centrifuge.SubscribeCallback) {
			if _, user, limited := strings.Cut(e.Channel, "#"); limited && user != client.UserID() {
				answer(centrifuge.SubscribeReply{}, centrifuge.ErrorPermissionDenied)
				return
			}
			answer(centrifuge.SubscribeReply{}, nil)
		})
	})
	if len(args) == 3 {
		if err := useRedis(node, args[2]); err != nil {
			return err
		}
	}
	if err := node.Run(); err != nil {
		return err
	}

	clients, api := http.NewServeMux(), http.NewServeMux()
	clients.Handle(wire.Path, centrifuge.NewWebsocketHandler(node, centrifuge.WebsocketConfig{
		ReadBufferSize: 512, UseWriteBufferPool: true, ProcessCommandsOffReadLoop: true,
	}))
	api.HandleFunc("POST /api/batch", func(w http.ResponseWriter, r *http.Request) { publishToLibrary(node, len(args) == 3, w, r) })
	api.HandleFunc("POST /collect", func(http.ResponseWriter, *http.Request) { runtime.GC(); debug.FreeOSMemory() })
	failed := make(chan error)
	go func() {
		if len(args) == 4 {
			failed <- http.ListenAndServeTLS(args[1], args[2], args[3], clients)
		}
		failed <- http.ListenAndServe(args[1], clients)
	}()
	go func() { failed <- http.ListenAndServe(args[0], api) }()
	return <-failed
}

func useRedis(node *centrifuge.Node, addr string) error {
	shard, err := centrifuge.NewRedisShard(node, centrifuge.RedisShardConfig{Address: addr})
	if err != nil {
		return err
	}
	broker, err := centrifuge.NewRedisBroker(node, centrifuge.RedisBrokerConfig{Shards: []*centrifuge.RedisShard{shard}})
	if err == nil {
		node.SetBroker(broker)
	}
	return err
}

// publishToLibrary publishes side by side on Redis, so that the broker can pipeline.
func publishToLibrary(node *centrifuge.Node, parallel bool, w http.ResponseWriter, r *http.Request) {
	var batch peerBatch
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = json.Unmarshal(body, &batch)
	}
	var publishing errgroup.Group
	for _, command := range batch.Commands {
		publish := func() error { _, err := node.Publish(command.Publish.Channel, command.Publish.Data); return err }
		if parallel {
			publishing.Go(publish)
		} else {
			err = errors.Join(err, publish())
		}
	}
	if err = errors.Join(err, publishing.Wait()); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	batch.accept(w)
}
