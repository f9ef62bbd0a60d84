package hub

import (
	"strconv"
	"testing"
	"time"
)

func TestTheNewestKeysAreRememberedHoweverManyCameBefore(t *testing.T) {
	var keys passingKeys
	now := time.Now()
	repeats := func(i int, later time.Duration) bool {
		return keys.repeats(passingKey{"live:a", strconv.Itoa(i)}, now.Add(later), time.Hour)
	}
	const sent = 3*maxPassingKeys + 7
	for i := range sent {
		if repeats(i, 0) {
			t.Fatalf("key %d was taken for a repeat", i)
		}
	}
	for i := sent - maxPassingKeys/2; i < sent; i++ {
		if !repeats(i, time.Minute) {
			t.Fatalf("key %d of %d is forgotten", i, sent)
		}
	}
	if held := len(keys.newer) + len(keys.older); held > maxPassingKeys {
		t.Errorf("%d keys are held", held)
	}
	keys.forget(passingKey{"live:a", strconv.Itoa(sent - 2)})
	if repeats(sent-1, 2*time.Hour) || repeats(sent-2, 0) {
		t.Error("an expired key or a forgotten one is a repeat")
	}
}
