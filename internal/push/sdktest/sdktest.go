// Package sdktest runs the unmodified centrifuge-go in drills.
//
// Its Client.send reads the transport without the lock under which a reconnect or
// Close replaces it, which the race detector reports. Only its connect and the
// subscribes that follow are sent under that lock. So while a connection may end,
// a test must not let the SDK send a pong, a refresh or a second try at a subscribe.
package sdktest

import (
	"cmp"
	"testing"
	"time"

	"github.com/centrifugal/centrifuge-go"

	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/testbed"
)

// NoPings is the line of the push section that spares the SDK its pongs.
const NoPings = "ping_interval: 1h"

// New returns a client that has yet to connect, with timeouts for a busy machine.
func New(t *testing.T, url string, format wire.Format, cfg centrifuge.Config) *centrifuge.Client {
	cfg.ReadTimeout = cmp.Or(cfg.ReadTimeout, testbed.Patience)
	cfg.WriteTimeout, cfg.HandshakeTimeout, cfg.MaxServerPingDelay = testbed.Patience, testbed.Patience, testbed.Patience
	cfg.MinReconnectDelay, cfg.MaxReconnectDelay = 10*time.Millisecond, 100*time.Millisecond
	newClient := centrifuge.NewJsonClient
	if format == wire.Protobuf {
		newClient = centrifuge.NewProtobufClient
	}
	c := newClient(url, cfg)
	t.Cleanup(c.Close)
	return c
}
