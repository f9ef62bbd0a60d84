package hub

import "sync"

// userTable finds the sessions of a user. Anonymous ones are under "".
type userTable [numShards]userShard

// userShard's lock also guards the links between a user's sessions.
type userShard struct {
	sync.Mutex
	newest map[string]*session
}

// addSession refuses a named user's session past the limit.
func (h *Hub) addSession(s *session) bool {
	shard, limit := &h.users[shardOf(s.user)], h.cfg.MaxConnectionsPerUser
	shard.Lock()
	defer shard.Unlock()
	newest := shard.newest[s.user]
	for other := newest; other != nil && s.user != ""; other = other.older {
		if limit--; limit == 0 {
			return false
		}
	}
	if s.older = newest; newest != nil {
		newest.newer = s
	} else {
		h.setRoute(userRoute(s.user), true)
	}
	if shard.newest == nil {
		shard.newest = map[string]*session{}
	}
	shard.newest[s.user] = s
	return true
}

func (h *Hub) removeSession(s *session) {
	shard := &h.users[shardOf(s.user)]
	shard.Lock()
	defer shard.Unlock()
	if s.older != nil {
		s.older.newer = s.newer
	}
	switch {
	case s.newer != nil:
		s.newer.older = s.older
	case s.older != nil:
		shard.newest[s.user] = s.older
	default:
		delete(shard.newest, s.user)
		h.setRoute(userRoute(s.user), false)
	}
	s.older, s.newer = nil, nil
	if len(shard.newest) == 0 {
		shard.newest = nil // a map never shrinks
	}
}

func (t *userTable) sessions(user string) []*session {
	shard := &t[shardOf(user)]
	shard.Lock()
	defer shard.Unlock()
	return appendOlder(nil, shard.newest[user])
}

// all yields every session, with no lock held.
func (t *userTable) all(yield func(*session) bool) {
	var sessions []*session
	for i := range t {
		sessions = sessions[:0]
		t[i].Lock()
		for _, newest := range t[i].newest {
			sessions = appendOlder(sessions, newest)
		}
		t[i].Unlock()
		for _, s := range sessions {
			if !yield(s) {
				return
			}
		}
	}
}

// each calls visit with every user, under its shard's lock.
func (t *userTable) each(visit func(user string)) {
	for i := range t {
		t[i].Lock()
		for user := range t[i].newest {
			visit(user)
		}
		t[i].Unlock()
	}
}

func (t *userTable) count() (users int) {
	for i := range t {
		t[i].Lock()
		users += len(t[i].newest)
		t[i].Unlock()
	}
	return users
}

func appendOlder(sessions []*session, s *session) []*session {
	for ; s != nil; s = s.older {
		sessions = append(sessions, s)
	}
	return sessions
}
