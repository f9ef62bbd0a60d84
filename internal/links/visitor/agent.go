// Package visitor tells from a request what the statistics keep about it: the
// kind of device and browser, the referring host and the country.
package visitor

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/medama-io/go-useragent"
)

// Unknown names a device, browser or country that could not be told.
const Unknown = "unknown"

// Positions in these lists are stored with clicks: add only at the end.
var (
	devices  = []string{Unknown, "desktop", "mobile", "tablet", "tv"}
	browsers = []string{
		Unknown, "Chrome", "Safari", "Firefox", "Edge", "Opera", "Opera Mini", "Samsung Browser", "Android Browser",
		"IE", "Vivaldi", "Yandex Browser", "Huawei Browser", "Amazon Silk", "Falkon", "Nintendo Browser", "curl",
	}
)

// Agent is what a User-Agent header says: a bot, or a device and a browser.
// The zero Agent is an unknown person.
type Agent uint16

// Bot is a crawler, a link preview or a prefetch.
const Bot Agent = 1

const deviceShift, browserShift = 1, 4

// Device returns the kind of device, such as "mobile".
func (a Agent) Device() string { return nameAt(devices, int(a>>deviceShift&7)) }

// Browser returns the browser's name, such as "Firefox".
func (a Agent) Browser() string { return nameAt(browsers, int(a>>browserShift)) }

func nameAt(names []string, i int) string {
	if i >= len(names) { // counted by a newer node
		return Unknown
	}
	return names[i]
}

// maxAgentBytes is as much of a header as is looked at.
const maxAgentBytes = 512

// Agents parses User-Agent headers, and remembers the answers.
type Agents struct {
	parser *useragent.Parser
	seed   maphash.Seed
	// A slot holds a header's hash with its Agent in the low 16 bits, so a
	// lookup takes no lock and the cache cannot grow.
	known [1 << 14]atomic.Uint64
}

// NewAgents returns a parser that is safe for concurrent use.
func NewAgents() *Agents {
	return &Agents{parser: useragent.NewParser(), seed: maphash.MakeSeed()}
}

// Parse returns what the header says.
func (a *Agents) Parse(header []byte) Agent {
	header = header[:min(len(header), maxAgentBytes)]
	hash := maphash.Bytes(a.seed, header)
	slot := &a.known[hash%uint64(len(a.known))]
	if known := slot.Load(); known>>16 == hash>>16 {
		return Agent(known)
	}
	agent := a.parse(string(header))
	slot.Store(hash>>16<<16 | uint64(agent))
	return agent
}

func (a *Agents) parse(header string) Agent {
	if isBot(header) {
		return Bot
	}
	parsed := a.parser.Parse(header)
	browser := string(parsed.Browser())
	if strings.HasPrefix(header, "curl/") {
		browser = "curl"
	}
	deviceIndex := max(0, slices.Index(devices, strings.ToLower(string(parsed.Device()))))
	return Agent(deviceIndex<<deviceShift | max(0, slices.Index(browsers, browser))<<browserShift)
}
