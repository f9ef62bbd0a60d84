package clicks

import (
	"cmp"
	"slices"

	"github.com/weirproject/weir/internal/links/visitor"
)

// The dimensions that people's clicks are counted by, in their stored order.
const (
	byReferrer = iota
	byDevice
	byBrowser
	byCountry
	numDimensions
)

const (
	// keptValues bounds a dimension in a stored summary and in an answer. The
	// rarest values past it are counted together as other.
	keptValues = 100
	// gatheredValues bounds one while it is being added up.
	gatheredValues = 10_000

	other  = "other"
	direct = "direct" // no referrer
)

// Count is how many clicks had one value, such as one country.
type Count struct {
	Name   string `json:"name"`
	Clicks int64  `json:"clicks"`
}

// tally counts clicks by value. Most have a few, and need no map.
type tally struct {
	counts []Count
	index  map[string]int // into counts, once they are many
}

func addTo[Name string | []byte](t *tally, name Name, clicks int64) {
	const few = 8
	if t.index == nil {
		for i := range t.counts {
			if t.counts[i].Name == string(name) {
				t.counts[i].Clicks += clicks
				return
			}
		}
	} else if i, ok := t.index[string(name)]; ok {
		t.counts[i].Clicks += clicks
		return
	}
	t.counts = append(t.counts, Count{string(name), clicks})
	switch {
	case len(t.counts) > gatheredValues:
		t.keep(gatheredValues / 2)
	case t.index != nil:
		t.index[string(name)] = len(t.counts) - 1
	case len(t.counts) > few:
		t.reindex()
	}
}

func (t *tally) reindex() {
	t.index = make(map[string]int, len(t.counts))
	for i, c := range t.counts {
		t.index[c.Name] = i
	}
}

// keep returns the commonest values first, and the sum of those past most as other.
func (t *tally) keep(most int) []Count {
	var rest int64
	if i := slices.IndexFunc(t.counts, func(c Count) bool { return c.Name == other }); i >= 0 {
		rest = t.counts[i].Clicks
		t.counts = slices.Delete(t.counts, i, i+1)
	}
	slices.SortFunc(t.counts, func(a, b Count) int { return cmp.Or(cmp.Compare(b.Clicks, a.Clicks), cmp.Compare(a.Name, b.Name)) })
	if len(t.counts) > most {
		for _, c := range t.counts[most:] {
			rest += c.Clicks
		}
		t.counts = t.counts[:most]
	}
	if rest > 0 {
		t.counts = append(t.counts, Count{other, rest})
	}
	if t.index != nil {
		t.reindex()
	}
	return t.counts
}

// summary adds up some clicks of one link. Stored, it is varints: the two
// totals, then for each dimension how many values follow, each as its name's
// length, the name and its clicks.
type summary struct {
	Totals
	by [numDimensions]tally
}

func (s *summary) addRecord(r record) {
	s.Totals.addRecord(r)
	agent, clicks := r.agent(), r.count()
	if agent == visitor.Bot {
		return
	}
	if referrer := r.referrer(); len(referrer) > 0 {
		addTo(&s.by[byReferrer], referrer, clicks)
	} else {
		addTo(&s.by[byReferrer], direct, clicks)
	}
	addTo(&s.by[byDevice], agent.Device(), clicks)
	addTo(&s.by[byBrowser], agent.Browser(), clicks)
	addTo(&s.by[byCountry], r.country().String(), clicks)
}

// addEncoded adds a stored summary, and returns its totals.
func (s *summary) addEncoded(data []byte) Totals {
	d := decoder(data)
	totals := Totals{Clicks: d.number(), BotClicks: d.number()}
	s.add(totals)
	for i := range s.by {
		for n := d.number(); n > 0 && len(d) > 0; n-- {
			addTo(&s.by[i], d.text(), d.number())
		}
	}
	return totals
}

func (s *summary) encode() []byte {
	data := appendNumber(appendNumber(make([]byte, 0, 64), s.Clicks), s.BotClicks)
	for i := range s.by {
		counts := s.by[i].keep(keptValues)
		data = appendNumber(data, int64(len(counts)))
		for _, c := range counts {
			data = appendNumber(appendText(data, c.Name), c.Clicks)
		}
	}
	return data
}
