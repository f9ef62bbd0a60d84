package memo

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func keyOf(fields ...string) Key { return AddList(nil, fields).Key() }

func TestFieldsDoNotRunTogether(t *testing.T) {
	if keyOf("ab", "c") == keyOf("a", "bc") {
		t.Error("different calls share a key")
	}
}

func TestASlowAnswerDoesNotUndoARevocation(t *testing.T) {
	store := NewStore(1 << 20)
	key, asked := keyOf("a"), time.Now().Add(-time.Second)
	store.Put(key, []byte("1"), asked)
	if store.Get(key, time.Hour) == nil || store.Get(key, time.Millisecond) != nil {
		t.Fatal("an entry should be served up to the age asked for, and no longer")
	}
	store.Revoke(key)
	store.Put(key, []byte("2"), asked)
	if got := store.Get(key, time.Hour); got != nil {
		t.Errorf("got %s after the revocation", got)
	}
	store.Put(key, []byte("3"), time.Now())
	if got := store.Get(key, time.Hour); string(got) != "3" {
		t.Errorf("got %s, want the newer answer", got)
	}
}

func TestTheStoreIsBoundedInBytes(t *testing.T) {
	const limit = 1 << 20
	store := NewStore(limit)
	for i := range 1000 {
		store.Put(keyOf(strconv.Itoa(i)), make([]byte, 10<<10), time.Now())
	}
	if stats := store.Stats(); stats.Size > limit || stats.Evicted < 800 {
		t.Errorf("holds %d bytes after evicting %d", stats.Size, stats.Evicted)
	}
}

func TestASharedCallOutlivesItsFirstCallerButNotItsLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var flights Flights
		calls, canceled := 0, 0
		call := func(ctx context.Context) ([]byte, error) {
			calls++
			select {
			case <-time.After(time.Second):
				return []byte("1"), nil
			case <-ctx.Done():
				canceled++
				return nil, ctx.Err()
			}
		}
		leaveEarly := func() {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Millisecond, cancel)
			if _, err := flights.Do(ctx, keyOf("a"), call); !errors.Is(err, context.Canceled) {
				t.Errorf("a caller that left got %v", err)
			}
		}
		go leaveEarly()
		synctest.Wait()
		if value, err := flights.Do(t.Context(), keyOf("a"), call); string(value) != "1" || calls != 1 {
			t.Errorf("got %s, %v from %d calls", value, err, calls)
		}
		leaveEarly()
		flights.Wait()
		if canceled != 1 {
			t.Error("a call that nobody waits for ran on")
		}
	})
}
