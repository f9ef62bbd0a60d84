package push_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/centrifugal/gocent/v3"
)

func TestGocentMakesEveryCall(t *testing.T) {
	s := start(t, "namespaces: {room: {presence: true}}")
	backend, ctx := gocent.New(gocent.Config{Addr: "http://" + s.Admin + "/api", Key: adminKey, HTTPClient: new(http.Client)}), t.Context()
	phone, laptop := s.dial(), s.connect(token("42"))
	connected, err := phone.Connect(token("42"))
	must(t, err)

	first, err := backend.Publish(ctx, "room:a", []byte(numbered(1, 0)), gocent.WithIdempotencyKey("k"), gocent.WithTags(map[string]string{"t": "v"}))
	must(t, err)
	both, err := backend.Broadcast(ctx, []string{"room:a", "nowhere:b"}, []byte(numbered(2, 0)))
	must(t, err)
	equal(t, "broadcast", fmt.Sprint(both.Responses[0].Result.Offset, both.Responses[1].Error.Code), "2 102")

	must(t, backend.Subscribe(ctx, "room:a", "42", gocent.WithSubscribeClient(connected.Client), gocent.WithSubscribeInfo([]byte(`"admin"`)),
		gocent.WithRecoverSince(&gocent.StreamPosition{Offset: 1, Epoch: first.Epoch})))
	equal(t, "subscribed at", phone.push().Subscribe.GetOffset(), 1)
	phone.expectRange(2, 2)
	laptop.expectNothing()

	present, err := backend.Presence(ctx, "room:a")
	must(t, err)
	equal(t, "chan_info", string(present.Presence[connected.Client].ChanInfo), `"admin"`)
	stats, err := backend.PresenceStats(ctx, "room:a")
	must(t, err)
	equal(t, "stats", stats, gocent.PresenceStatsResult{NumUsers: 1, NumClients: 1})
	for pattern, want := range map[string]int{"": 1, "room:*": 1, "room:?": 1, "live:*": 0, "room": 0} {
		channels, err := backend.Channels(ctx, gocent.WithPattern(pattern))
		must(t, err)
		equal(t, "channels "+pattern, len(channels.Channels), want)
	}
	info, err := backend.Info(ctx)
	must(t, err)
	equal(t, "info", [3]int{info.Nodes[0].NumClients, info.Nodes[0].NumUsers, info.Nodes[0].NumChannels}, [3]int{2, 1, 1})

	stored, err := backend.History(ctx, "room:a", gocent.WithLimit(gocent.NoLimit))
	must(t, err)
	equal(t, "history", fmt.Sprint(len(stored.Publications), stored.Offset, string(stored.Publications[0].Data)), "2 2"+numbered(1, 0))
	pipe := backend.Pipe()
	must(t, errors.Join(pipe.AddHistoryRemove("room:a"), pipe.AddPublish("room:a", []byte("3")), pipe.AddHistory("room:a", gocent.WithLimit(9))))
	replies, err := backend.SendPipe(ctx, pipe)
	must(t, err)
	equal(t, "piped history", string(replies[2].Result), `{"publications":[{"data":3,"offset":3}],"offset":3,"epoch":"`+first.Epoch+`"}`)
	phone.publication()

	must(t, backend.Unsubscribe(ctx, "room:a", "42"))
	equal(t, "unsubscribe", phone.push().Unsubscribe.GetCode(), 2000)
	must(t, backend.Disconnect(ctx, "42", gocent.WithDisconnect(&gocent.Disconnect{Code: 4501, Reason: "signed out"}),
		gocent.WithDisconnectClientWhitelist([]string{connected.Client})))
	laptop.expectClose(4501)
	phone.expectNothing()

	if _, err := backend.Publish(ctx, "nowhere:x", []byte("1")); err == nil || !strings.HasSuffix(err.Error(), "102") {
		t.Errorf("publishing to an unknown namespace: %v", err)
	}
}

func TestABatchAnswersEachCommandInItsPlace(t *testing.T) {
	s := start(t, "")
	answer := s.Call(http.MethodPost, "/api/batch", `{"parallel":true,"commands":[
		{"publish":{"channel":"live:a","data":1}}, {"publish":{"channel":"live:a","data":1,"version":2}}, {"rpc":{}},
		{"broadcast":{"channels":["live:a","state:b"],"data":{"a":1,"a":2}}}, {"history":{"channel":"state:b","limit":1}}, {"disconnect":{}}]}`)
	equal(t, "answer", answer.Body, `{"replies":[{"publish":{}},{"error":{"code":108,"message":"not available: version is not supported"}},`+
		`{"error":{"code":104,"message":"method not found: \"rpc\""}},{"broadcast":{"responses":[{"result":{}},{"result":{}}]}},`+
		`{"history":{"publications":[{"data":{"a":1,"a":2}}],"offset":0,"epoch":""}},`+
		`{"error":{"code":107,"message":"bad request: user is needed, of at most 255 bytes"}}]}`)
}

func TestABadRequestPublishesNothing(t *testing.T) {
	s := start(t, "")
	const good = `{"publish":{"channel":"x","data":1}}`
	for _, c := range []struct {
		path, body string
		status     int
	}{
		{"/api/publish", `{"channel":"x","data":}`, 400},
		{"/api/publish", `{"channel":"x","data":"` + "\xff" + `"}`, 400},
		{"/api/publish", `{"channel":"x","data":` + strings.Repeat("[", 1<<20), 400},
		{"/api/batch", `{"commands":[` + good + `,{"publish":{"channel":5}}]}`, 400},
		{"/api/batch", `{"commands":[` + good + `,{}]}`, 400},
		{"/api/batch", `{"commands":[` + good + strings.Repeat(`,{"info":{}}`, 100_000) + `]}`, 413},
		{"/api", `{"method":"publish","params":{"channel":"x","data":1}}` + "\n{", 400},
		{"/api", "", 400},
		{"/api/broadcast", `{"channels":[` + strings.Repeat(`"x",`, 2000) + `"x"],"data":` + numbered(1, 60_000) + `}`, 413},
	} {
		if answer := s.Call(http.MethodPost, c.path, c.body); answer.Status != c.status || !strings.Contains(answer.Body, `"outcome"`) {
			t.Errorf("%s %.60s: %d %.200s", c.path, c.body, answer.Status, answer.Body)
		}
	}
	equal(t, "without a key", s.Call(http.MethodPost, "/api/publish", `{"channel":"x","data":1}`, "X-API-Key", "wrong").Status, 401)
	equal(t, "first offset", s.publish("x", "1").Offset, 1)
}

func TestOperatorsSeeConnections(t *testing.T) {
	s := start(t, "")
	c := s.connect(token("42", claims{"channels": []string{"live:a"}}))
	s.publish("live:a", "1")
	c.publication()
	var status struct {
		Connections, Users, Subscriptions int
		Lag                               float64 `json:"lag_seconds"`
	}
	s.JSON(http.MethodGet, "/api/push", "", &status)
	equal(t, "status", fmt.Sprint(status.Connections, status.Users, status.Subscriptions), "1 1 1")
	var list struct {
		Connections []struct {
			Address, Format string
			Subscriptions   []struct{ Channel, Delivery string }
		}
	}
	s.JSON(http.MethodGet, "/api/push/connections?user=42", "", &list)
	equal(t, "connections", fmt.Sprint(list.Connections), "[{127.0.0.1 json [{live:a live}]}]")
}
