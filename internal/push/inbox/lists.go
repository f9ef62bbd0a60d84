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
