// Package quota holds limits across many processes, with Redis or Redis Cluster
// as the meeting place. No call ever waits for Redis.
//
// A [Lease] gives one guard its share of a cluster-wide cap on calls in flight.
// A [RateLimiter] limits each key's rate over all nodes. [StaticShare] divides
// a cap where there is no Redis.
//
// The Redis client must honour context deadlines, as those of package
// guardredis do.
package quota
