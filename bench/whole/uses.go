package whole

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/centrifugal/protocol"

	"github.com/weirproject/weir/internal/push/pushtest"
)

// Each method here is one use of a service from end to end, with its result checked.

const targetStart = "https://shop.example.com/"

func (s *site) addLink(code, path string) error {
	return s.post("/api/links", fmt.Sprintf(`{"code":%q,"url":%q}`, code, targetStart+path), http.StatusCreated, targetStart+path)
}

func (s *site) follow(code, path string) error {
	return s.check(call{addr: s.Links, path: "/" + code, status: http.StatusFound, want: targetStart + path})
}

// linksFile is an export whose link i has the code prefix+i and the path i.
func linksFile(prefix string, links int) string {
	var file strings.Builder
	file.WriteString("keyword,url,title,timestamp,ip,clicks\n")
	for i := range links {
		fmt.Fprintf(&file, "%s%d,%s%[2]d,\"Autumn offer, no. %[2]d\",2026-10-%02[4]d 08:15:00,,%[5]d\n", prefix, i, targetStart, 1+i%28, importedClicks(i))
	}
	return file.String()
}

func importedClicks(link int) int64 { return int64(link % 50) }

func (s *site) importLinks(file string) error {
	return s.post("/api/links:import", file, 0, `"imported":`+strconv.Itoa(strings.Count(file, "\n")-1)+",")
}

func (s *site) page(partBytes int) error {
	return s.check(call{addr: s.Gateway, path: "/page/" + strconv.Itoa(partBytes), want: `"b":` + s.backend.document(partBytes)})
}

func (s *site) publish(channel, data string) error {
	return s.post("/api/publish", fmt.Sprintf(`{"channel":%q,"data":%s}`, channel, data), 0, `"result"`)
}

func (s *site) subscribe(token string, channels ...string) (*pushtest.Client, error) {
	client, err := pushtest.Dial(s.Push, pushtest.Options{TLS: s.tls, Patience: patience})
	if err != nil {
		return nil, err
	}
	_, err = client.Connect(token)
	for _, channel := range channels {
		if err == nil {
			_, err = client.Subscribe(&protocol.SubscribeRequest{Channel: channel})
		}
	}
	if err != nil {
		client.Close()
	}
	return client, err
}

// pushTo publishes about size bytes to a channel that the client has subscribed to, and waits for them.
func (s *site) pushTo(client *pushtest.Client, channel string, size int) error {
	data := fmt.Sprintf(`{"id":%q,"items":%s}`, rand.Text(), s.backend.document(size))
	if err := s.publish(channel, data); err != nil {
		return err
	}
	for {
		reply, err := client.Next()
		if err != nil || bytes.Equal(reply.GetPush().GetPub().GetData(), []byte(data)) {
			return err
		}
	}
}

// handIn returns a channel that is closed when the delivery arrives.
func (s *site) handIn(size int) (<-chan struct{}, error) {
	key, arrived := rand.Text(), make(chan struct{})
	s.backend.awaited.Store(key, arrived)
	body := fmt.Sprintf(`{"source":"hooks","path":"/paid","idempotency_key":%q,"body":%s}`, key, s.backend.document(size))
	return arrived, s.post("/api/deliveries", body, http.StatusAccepted, `"id"`)
}

func (s *site) deliver(size int) error {
	arrived, err := s.handIn(size)
	if err != nil {
		return err
	}
	select {
	case <-arrived:
		return nil
	case <-time.After(patience):
		return errors.New("a delivery did not arrive")
	}
}
