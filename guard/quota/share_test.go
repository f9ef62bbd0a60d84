package quota

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func demandsOf(needs ...int) []demand {
	demands := make([]demand, len(needs))
	for i, need := range needs {
		demands[i] = demand{fmt.Sprintf("%03d", i), need}
	}
	return demands
}

func TestShares(t *testing.T) {
	for _, c := range []struct{ needs, want []int }{
		{[]int{64, 64}, []int{20, 20}},
		{[]int{64, 0, 0, 0, 0, 0}, []int{35, 1, 1, 1, 1, 1}},
		{[]int{64, 0, 0, 0, 0, 0, 0, 0}, []int{35, 1, 1, 1, 1, 1, 0, 0}},
		{[]int{64, 64, 5}, []int{17, 17, 6}},
		{[]int{0, 0}, []int{11, 10}},
	} {
		demands := demandsOf(c.needs...)
		shares := divide(40, demands, 0)
		var got []int
		for _, d := range demands {
			got = append(got, shares[d.Node])
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("needs %v got %v, want %v", c.needs, got, c.want)
		}
	}
}

func TestSharesFitTheTotalWasteLittleAndIgnoreOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 5000 {
		total, needs, needed := random.IntN(100), make([]int, 1+random.IntN(20)), 0
		for i := range needs {
			needs[i] = random.IntN(3) * random.IntN(20)
			needed += needs[i]
		}
		demands, turn := demandsOf(needs...), random.IntN(100)
		shares := divide(total, demands, turn)
		slices.Reverse(demands)
		again := divide(total, demands, turn)
		given, useful := 0, 0
		for _, d := range demands {
			given += shares[d.Node]
			useful += min(shares[d.Node], d.Need)
			if again[d.Node] != shares[d.Node] {
				t.Fatalf("%d among %v: %v or %v, by order", total, needs, shares, again)
			}
		}
		if given > total || useful < min(needed, total-total/8) {
			t.Fatalf("%d among %v: %v", total, needs, shares)
		}
	}
}

func TestWithMoreBusyNodesThanSlotsEachGetsATurn(t *testing.T) {
	for _, total := range []int{2, 9} {
		demands, served := demandsOf(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12), map[string]bool{}
		for turn := range demands {
			for node, share := range divide(total, demands, turn) {
				if share > 0 {
					served[node] = true
				}
			}
		}
		if len(served) != len(demands) {
			t.Errorf("of %d slots, only %v ever got one", total, served)
		}
	}
}

func TestStaticShare(t *testing.T) {
	if share, err := StaticShare(200, 20, 5); share != 8 || err != nil {
		t.Errorf("got %d, %v", share, err)
	}
	for _, c := range [][3]int{{10, 10, 1}, {10, 0, 0}, {10, 2, -1}} {
		if share, err := StaticShare(c[0], c[1], c[2]); err == nil {
			t.Errorf("%v gave %d", c, share)
		}
	}
}
