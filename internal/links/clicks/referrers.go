package clicks

import (
	"context"
	"slices"

	"github.com/weirproject/weir/internal/store"
)

// Devices, browsers and countries are few by nature, but a visitor can name any
// referrer. So each link has a roster of the hosts that its summaries may name.
const (
	maxRoster = 1000
	// The second half of a roster is for hosts that send so many clicks in a
	// quarter hour. Spam that fills the first cannot shut those out.
	notableClicks = 10
	// rosterQuarter is the row of a link's summaries that holds its roster: each
	// host after its length.
	rosterQuarter = -1
)

type roster struct {
	link  uint64
	hosts map[string]bool
	data  []byte
	grown bool
}

func (r *roster) decode(data []byte) {
	r.data = slices.Clone(data)
	for d := decoder(data); len(d) > 0; {
		r.hosts[string(d.text())] = true
	}
}

// admits reports whether the host is on the roster, after adding it if there is room.
func (r *roster) admits(host Count) bool {
	if !isHost(host) || r.hosts[host.Name] {
		return true
	}
	if len(r.hosts) >= maxRoster || len(r.hosts) >= maxRoster/2 && host.Clicks < notableClicks {
		return false
	}
	r.hosts[host.Name], r.data, r.grown = true, appendText(r.data, host.Name), true
	return true
}

func isHost(c Count) bool { return c.Name != direct && c.Name != other }

// boundReferrers counts as other the referrers that their links' rosters have no room for.
func boundReferrers(ctx context.Context, tx *store.Tx, slots []slot, summaries map[slot]*summary) error {
	slots = slices.DeleteFunc(slices.Clone(slots), func(at slot) bool { return !slices.ContainsFunc(summaries[at].by[byReferrer].counts, isHost) })
	var rosters []*roster
	byLink := map[uint64]*roster{}
	for _, at := range slots {
		if byLink[at.link] == nil {
			byLink[at.link] = &roster{link: at.link, hosts: map[string]bool{}}
			rosters = append(rosters, byLink[at.link])
		}
	}
	err := eachSummary(ctx, tx, slots, rosterQuarter, rosterQuarter, func(link uint64, _ int64, data []byte) { byLink[link].decode(data) })
	if err != nil {
		return err
	}
	for _, at := range slots {
		referrers := &summaries[at].by[byReferrer]
		var admitted tally
		for _, host := range referrers.keep(keptValues) {
			if !byLink[at.link].admits(host) {
				host.Name = other
			}
			addTo(&admitted, host.Name, host.Clicks)
		}
		*referrers = admitted
	}
	rosters = slices.DeleteFunc(rosters, func(r *roster) bool { return !r.grown })
	return tx.InsertRows(ctx, replaceSummaries, "", len(rosters), func(i int, args []any) []any {
		return append(args, int64(rosters[i].link), int64(rosterQuarter), rosters[i].data)
	})
}
