package push_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/centrifugal/protocol"
	"github.com/gobwas/ws"

	"github.com/weirproject/weir/internal/testbed"
)

func TestWhoMaySubscribe(t *testing.T) {
	s := start(t, `
namespaces:
  members: {subscribe: authenticated}
  public: {subscribe: anyone}`)
	for _, c := range []struct {
		user, channel, token string
		code                 uint32
	}{
		{"42", "chat", "", 103},
		{"42", "chat", token("42", claims{"channel": "chat"}), 0},
		{"42", "chat", token("43", claims{"channel": "chat"}), 103},
		{"42", "chat", token("42", claims{"channel": "other"}), 103},
		{"42", "chat", token("42"), 103},
		{"42", "chat", token("42", claims{"channel": "chat"}) + "x", 103},
		{"42", "chat", token("42", claims{"channel": "chat", "exp": 1}), 109},
		{"42", "inbox#42", "", 0},
		{"42", "dialog#41,42", "", 0},
		{"4", "dialog#41,42", "", 103},
		{"a:b", "inbox#a:b", "", 0},
		{"42", "members:x", "", 0},
		{"42", "members:x#43", "", 103},
		{"42", "public:x#43", "", 103},
		{"42", "$public:x", "", 103},
		{"42", "$inbox#42", "", 103},
		{"42", "$public:x", token("42", claims{"channel": "$public:x"}), 0},
		{"42", "nowhere:x", "", 102},
		{"42", "", "", 107},
		{"", "public:x", "", 0},
		{"", "public:x#", "", 103},
		{"", "members:x", "", 103},
	} {
		login := ""
		if c.user != "" {
			login = token(c.user)
		}
		connection := s.connect(login)
		history := &protocol.Command{History: &protocol.HistoryRequest{Channel: c.channel}}
		if c.token == "" {
			connection.refused(c.code, history)
		}
		if connection.refused(c.code, subscribeTo(c.channel, c.token)); c.code == 0 {
			connection.call(history)
			connection.refused(105, subscribeTo(c.channel, c.token))
		}
	}
}

func TestCommandsThatAreRefused(t *testing.T) {
	s := start(t, openNamespaces)
	for signed, code := range map[string]int{
		"": 3500, "nonsense": 3500, token("42", claims{"channel": "x"}): 3500, token("42", claims{"channels": "x"}): 3500,
	} {
		_, err := s.dial().Connect(signed)
		expectClosed(t, err, code)
	}
	s.dial().refused(109, &protocol.Command{Connect: &protocol.ConnectRequest{Token: token("42", claims{"exp": 1})}})
	s.dial().refused(102, &protocol.Command{Connect: &protocol.ConnectRequest{Token: token("42", claims{"channels": []string{"nowhere:x"}})}})
	_, err := s.dial().Subscribe(&protocol.SubscribeRequest{Channel: "x"})
	expectClosed(t, err, 3501)

	c := s.connect(token("42")).subscribe("x")
	c.refused(104, new(protocol.Command))
	c.refused(104, &protocol.Command{Rpc: &protocol.RPCRequest{Method: "other"}})
	c.refused(103, &protocol.Command{Publish: &protocol.PublishRequest{Channel: "x", Data: []byte("1")}})
	c.refused(108, &protocol.Command{Presence: &protocol.PresenceRequest{Channel: "x"}})
	c.refused(108, &protocol.Command{Subscribe: &protocol.SubscribeRequest{Channel: "y", Type: 1}})
	c.refused(108, &protocol.Command{Subscribe: &protocol.SubscribeRequest{Channel: "y", Tf: &protocol.FilterNode{Key: "k", Cmp: "ex"}}})

	for message, code := range map[string]int{
		`{"id":2,`: 3501, `{"subscribe":{"channel":"x"}}`: 3501, `{"id":2,"connect":{}}`: 3501, `{"send":{"data":1}}`: 3508,
		`{"id":2,"refresh":{"token":"` + token("43") + `"}}`: 3500,
	} {
		c := s.connect(token("42"))
		must(t, c.WriteFrame(ws.NewTextFrame([]byte(message))))
		c.expectClose(code)
	}
}

func TestExpiredTokensEndWhatTheyAllowed(t *testing.T) {
	t.Parallel()
	s := start(t, "refresh_grace: 100ms")
	var login, subscriber *client
	testbed.Eventually(t, "three tokens to arrive before they expire", func() bool {
		soon := claims{"exp": time.Now().Unix() + 2}
		login, subscriber = s.dial(), s.dial()
		if _, err := login.Connect(token("1", soon)); err != nil {
			return false
		}
		if _, err := subscriber.Connect(token("2", soon, claims{"expire_at": 0})); err != nil {
			return false
		}
		_, err := subscriber.Call(subscribeTo("x", token("2", soon, claims{"channel": "x"})))
		return err == nil
	})
	login.expectClose(3005)
	equal(t, "unsubscribe", subscriber.push().Unsubscribe.GetCode(), 2501)
	s.publish("x", "1")
	subscriber.expectNothing()
}

func TestRevocationSticks(t *testing.T) {
	testbed.EachStore(t, func(t *testing.T, database string) {
		s := startOn(t, database, openNamespaces)
		member, login, listing := token("ann", claims{"channel": "$team"}), token("ann"), token("ann", claims{"channels": []string{"$team", "news"}})
		bob, bobs := token("bob"), token("bob", claims{"channel": "$team"})
		c, banned := s.connect(login).subscribe("open"), s.connect(bob)
		c.call(subscribeTo("$team", member))
		s.do("unsubscribe", `{"user":"ann","channel":"$team","revoke":true}`)
		s.do("unsubscribe", `{"user":"ann","channel":"open","revoke":true}`)
		equal(t, "unsubscribes", c.push().Unsubscribe.GetCode()+c.push().Unsubscribe.GetCode(), 4000)
		s.do("disconnect", `{"user":"bob","revoke":true}`)
		banned.expectClose(3503)

		for range 2 {
			c := s.connect(login).subscribe("other")
			c.refused(103, subscribeTo("$team", member))
			c.refused(103, subscribeTo("$team", token("ann", claims{"channel": "$team", "iat": nil})))
			c.refused(103, subscribeTo("open", ""))
			c.refused(103, &protocol.Command{History: &protocol.HistoryRequest{Channel: "open"}})
			result, err := s.dial().Connect(listing)
			must(t, err)
			if len(result.Subs) != 1 || result.Subs["news"] == nil {
				t.Errorf("the login's channels are %v", result.Subs)
			}
			_, err = s.dial().Connect(bob)
			expectClosed(t, err, 3500)

			later := claims{"iat": time.Now().Unix() + 1}
			c.call(subscribeTo("$team", token("ann", claims{"channel": "$team"}, later)))
			s.connect(token("bob", later)).refused(103, subscribeTo("$team", bobs))
			s.Restart()
		}
	})
}

func TestBlocksKeepOutAndCutOff(t *testing.T) {
	s := start(t, "")
	blocked, other := s.connect(token("eve")), s.connect(token("ann"))
	s.JSON(http.MethodPost, "/api/blocks", `{"user":"eve"}`, nil)
	blocked.expectClose(3507)
	_, err := s.dial().Connect(token("eve"))
	expectClosed(t, err, 3507)
	other.expectNothing()

	s.JSON(http.MethodPost, "/api/blocks", `{"address":"127.0.0.0/8"}`, nil)
	other.expectClose(3507)
	equal(t, "upgrade", s.upgradeStatus(nil), http.StatusForbidden)
}
