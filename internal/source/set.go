package source

import (
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// Set holds the sources of the config in force.
type Set struct {
	// Cluster is the nodes' Redis, or nil for a single node. Set it before Apply.
	Cluster redis.UniversalClient

	opened func(*Source) (retired func())

	applying sync.Mutex
	retire   map[*Source]func() // under applying

	mu     sync.RWMutex
	byName map[string]*Source
}

// NewSet returns an empty set. Unless nil, opened is called for each source
// before it serves, and its result when a reload or Close takes it out.
func NewSet(opened func(*Source) (retired func())) *Set {
	return &Set{opened: opened, retire: map[*Source]func(){}}
}

// Apply makes the set match checked configs. An unchanged source keeps its pool
// and its breaker. On an error nothing changes.
func (s *Set) Apply(configs Configs) error {
	s.applying.Lock()
	defer s.applying.Unlock()
	old, next := s.byName, map[string]*Source{}
	var fresh []*Source
	for name, config := range configs {
		config = config.WithDefaults()
		if kept := old[name]; kept != nil && reflect.DeepEqual(kept.Config, config) && kept.files == config.digestFiles() {
			next[name] = kept
			continue
		}
		source, err := open(name, config, s.Cluster)
		if err != nil {
			for _, unused := range fresh {
				unused.Release()
			}
			return err
		}
		next[name], fresh = source, append(fresh, source)
	}
	deadline := time.Now().Add(leaseWait)
	for _, source := range fresh {
		source.awaitLease(deadline, old[source.Name] != nil)
		if s.opened != nil {
			s.retire[source] = s.opened(source)
		}
	}
	for source, retired := range s.retire {
		if next[source.Name] != source {
			retired()
			delete(s.retire, source)
		}
	}
	s.mu.Lock()
	s.byName = next
	s.mu.Unlock()
	for name, source := range old {
		if next[name] != source {
			source.Release()
		}
	}
	return nil
}

// Acquire returns a source, which stays open until [Source.Release].
func (s *Set) Acquire(name string) (*Source, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	source, ok := s.byName[name]
	if ok {
		source.holders.Add(1)
	}
	return source, ok
}

// Names returns the sources' names, sorted.
func (s *Set) Names() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Sorted(maps.Keys(s.byName))
}

// Close empties the set. A source that is still held closes on its release.
func (s *Set) Close() { _ = s.Apply(nil) } // only opening can fail
