package route

import (
	"context"
	"iter"
	"strings"

	"github.com/redis/go-redis/v9"
)

// holders returns the list of nodes for each name, and err for the names it could not read.
func (r *Router) holders(ctx context.Context, names []Name) (lists map[Name]string, err error) {
	lists = make(map[Name]string, len(names))
	var asked [numBuckets][]Name
	var fields [numBuckets][]string
	for _, name := range names {
		if _, listed := lists[name]; !listed {
			field := name.field()
			b := bucketOf(field)
			lists[name], asked[b], fields[b] = "", append(asked[b], name), append(fields[b], field)
		}
	}
	var answers [numBuckets]*redis.SliceCmd
	r.pipeline(ctx, func(ctx context.Context, p redis.Pipeliner) {
		for b := range uint32(numBuckets) {
			if fields[b] != nil {
				answers[b] = p.HMGet(ctx, r.routesKey(b), fields[b]...)
			}
		}
	})
	for b, answer := range answers {
		for i, name := range asked[b] {
			if answer.Err() != nil {
				err = answer.Err()
				delete(lists, name)
			} else {
				lists[name], _ = answer.Val()[i].(string) // nil where nobody holds it
			}
		}
	}
	return lists, err
}

func nodesOf(list string) iter.Seq[string] {
	return strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' })
}
