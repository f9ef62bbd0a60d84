package guard

// node is a value that can sit in one list, with no allocation of its own.
type node[T any] struct {
	prev, next *node[T]
	value      T
}

// list is a doubly linked list, oldest first.
type list[T any] struct {
	oldest, newest *node[T]
	len            int
}

func (l *list[T]) push(n *node[T]) {
	n.prev = l.newest
	if l.newest == nil {
		l.oldest = n
	} else {
		l.newest.next = n
	}
	l.newest = n
	l.len++
}

func (l *list[T]) remove(n *node[T]) {
	if n.prev == nil {
		l.oldest = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		l.newest = n.prev
	} else {
		n.next.prev = n.prev
	}
	n.prev, n.next = nil, nil
	l.len--
}
