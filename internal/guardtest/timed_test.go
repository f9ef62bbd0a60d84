package guardtest

import (
	"slices"
	"testing"
	"time"
)

func TestAFaultFailsEveryTryAndAStallOnlyOne(t *testing.T) {
	for needs, want := range map[time.Duration][]time.Duration{1: {1}, 4: {1, 4}, 99: {1, 4, 12}} {
		var cleaned []time.Duration
		outer := &trial{TB: t}
		outer.run(func() {
			Timed(outer, func(t testing.TB, slow time.Duration) {
				t.Cleanup(func() { cleaned = append(cleaned, slow) })
				if slow < needs {
					t.Fatal("too slow")
				}
			})
		})
		if !slices.Equal(cleaned, want) || outer.Failed() != (needs == 99) {
			t.Errorf("needing %d: tried %d, failed %v", needs, cleaned, outer.Failed())
		}
	}
}
