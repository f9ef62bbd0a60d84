package inbox

import (
	"iter"
	"math/bits"
	"slices"
	"strings"
)

// maxListed bounds the items in one statement.
const maxListed = 128

// lists yields, for each run of items, term repeated and joined by separator,
// with the values that bind adds for them. The last item is repeated up to a
// power of two, so that a handful of statements serve and can stay prepared.
func lists[T any](items []T, term, separator string, bind func(T, []any) []any) iter.Seq2[string, []any] {
	return func(yield func(string, []any) bool) {
		for run := range slices.Chunk(items, maxListed) {
			size := 1 << bits.Len(uint(len(run)-1))
			args := make([]any, 0, size*strings.Count(term, "?"))
			for i := range size {
				args = bind(run[min(i, len(run)-1)], args)
			}
			if !yield(strings.Repeat(term+separator, size-1)+term, args) {
				return
			}
		}
	}
}

// names yields lists for IN.
func names(all []string) iter.Seq2[string, []any] {
	return lists(all, "?", ",", func(name string, args []any) []any { return append(args, name) })
}

// stretch is a channel's offsets from first to last, both included.
type stretch struct {
	channel     string
	first, last uint64
}

// stretches yields conditions on push_inbox.
func stretches(all []stretch) iter.Seq2[string, []any] {
	return lists(all, "(channel = ? AND seq BETWEEN ? AND ?)", " OR ", func(s stretch, args []any) []any {
		return append(args, s.channel, int64(s.first), int64(s.last))
	})
}
