-- Renews a node's lease on one bucket of the route table, and changes its routes.
-- In the hash, "c", "u" and "n" fields list nodes as "id,id,"; "v<id>" is a node's
-- version, "s<id>" the cursor of the sweep after it, and "doubts" counts the times
-- that a message may have been lost.
local routes, leases = KEYS[1], KEYS[2]
local node, lease = ARGV[1], tonumber(ARGV[2])
local expected, doubting, sweep, added = tonumber(ARGV[3]), ARGV[4] == '1', tonumber(ARGV[5]), tonumber(ARGV[6])

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function without(list, id)
  local from, to = string.find(',' .. list, ',' .. id .. ',', 1, true)
  if not from then return list end
  return string.sub(list, 1, from - 1) .. string.sub(list, to)
end

local function remove(field, list, id)
  local rest = without(list, id)
  if rest == '' then redis.call('HDEL', routes, field)
  elseif rest ~= list then redis.call('HSET', routes, field, rest) end
end

-- A version behind the node's own count means a flush, a failover or a sweep.
if tonumber(redis.call('HGET', routes, 'v' .. node) or 0) < expected then return -1 end
redis.call('HSET', routes, 'v' .. node, expected + 1)
redis.call('HDEL', routes, 's' .. node)
redis.call('ZADD', leases, now + lease, node)

for i = 7, #ARGV do
  local list = redis.call('HGET', routes, ARGV[i]) or ''
  if i < 7 + added then redis.call('HSET', routes, ARGV[i], without(list, node) .. node .. ',')
  else remove(ARGV[i], list, node) end
end

-- The living take turns at sweeping out the routes of a node whose lease has ended.
local dead = sweep > 0 and redis.call('ZRANGEBYSCORE', leases, '-inf', now, 'LIMIT', 0, 1)[1]
if dead then
  doubting = redis.call('HDEL', routes, 'v' .. dead) == 1 or doubting
  local page = redis.call('HSCAN', routes, redis.call('HGET', routes, 's' .. dead) or '0', 'MATCH', '[cun]*', 'COUNT', sweep)
  for i = 1, #page[2], 2 do remove(page[2][i], page[2][i + 1], dead) end
  if page[1] == '0' then
    redis.call('HDEL', routes, 's' .. dead)
    redis.call('ZREM', leases, dead)
  else
    redis.call('HSET', routes, 's' .. dead, page[1])
  end
end

-- With no node left, the bucket goes by itself.
redis.call('PEXPIRE', routes, lease)
redis.call('PEXPIRE', leases, lease)
return redis.call('HINCRBY', routes, 'doubts', doubting and 1 or 0)
