package quota

import (
	"cmp"
	"slices"
	"sort"
)

// demand is how many slots a node could use.
type demand struct {
	Node string `json:"node"`
	Need int    `json:"need"`
}

// divide returns each node's share of total. Every node works it out from the
// same figures; if they disagree for a moment, the ledger still holds the cap.
//
// Needs are met up to one level for all. The least busy nodes get one slot ahead
// of need, out of an eighth of the total at most, so that their next call does
// not wait. Half of what then remains is spread as room for bursts, and half
// stays free for whoever needs it first.
func divide(total int, demands []demand, turn int) map[string]int {
	demands = slices.SortedFunc(slices.Values(demands), func(a, b demand) int { return cmp.Compare(a.Node, b.Node) })
	// Odd slots go round, or with more nodes than slots some would never get one.
	first := turn % len(demands)
	demands = slices.Concat(demands[first:], demands[:first])

	leastBusy := make([]*demand, len(demands))
	for i := range demands {
		leastBusy[i] = &demands[i]
	}
	slices.SortStableFunc(leastBusy, func(a, b *demand) int { return cmp.Compare(a.Need, b.Need) })
	for _, d := range leastBusy[:min(len(demands), total/8)] {
		d.Need++
	}

	usedAt := func(level int) (used int) {
		for _, d := range demands {
			used += min(d.Need, level)
		}
		return used
	}
	level := sort.Search(total, func(level int) bool { return usedAt(level+1) > total })
	shares, left := make(map[string]int, len(demands)), total-usedAt(level)
	for _, d := range demands {
		shares[d.Node] = min(d.Need, level)
		if d.Need > level && left > 0 {
			shares[d.Node]++
			left--
		}
	}
	left = max(left/2, min(left, len(demands)))
	for i, d := range demands {
		extra := (left + len(demands) - i - 1) / (len(demands) - i)
		shares[d.Node] += extra
		left -= extra
	}
	return shares
}
