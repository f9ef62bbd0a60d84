-- Renews one node's lease. The ledger is a hash with a field for each node, and
-- counts what is leased, not what is in use. Times are Redis's own, in ms.
local ledger, node = KEYS[1], ARGV[1]
local sequence, kept, running, wanted, need, total, lifetime =
  tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- A ledger that is new, or on another primary, may lack leases that are in
-- force. It grants nothing new until they have been declared or have lapsed.
local primary = string.match(redis.call('INFO', 'replication'), 'master_replid:(%x+)') or 'unknown'
if redis.call('HGET', ledger, ':primary') ~= primary then
  redis.call('HSET', ledger, ':primary', primary, ':opens', now + lifetime)
end

local rebuilding, known, leasedToOthers, least, others = false, false, 0, total, {}
local fields = redis.call('HGETALL', ledger)
for i = 1, #fields, 2 do
  local name, value = fields[i], fields[i + 1]
  if name == ':opens' then
    rebuilding = now < tonumber(value)
  elseif name ~= ':primary' then
    local entry = cjson.decode(value)
    if entry.expires <= now then
      redis.call('HDEL', ledger, name)
    elseif name == node then
      -- A request that was held up must not undo a later one.
      if entry.sequence >= sequence then
        return redis.error_reply('ERR a later renewal came first')
      end
      known = true
    else
      leasedToOthers = leasedToOthers + entry.leased
      if entry.need >= 0 then
        least = math.min(least, entry.total)
        others[#others + 1] = {node = name, need = entry.need}
      end
    end
  end
end

local granted = 0
if known or rebuilding then
  granted = kept
end
if not rebuilding then
  granted = math.max(granted, math.min(wanted, least - leasedToOthers))
end
redis.call('HSET', ledger, node, cjson.encode({
  sequence = sequence, leased = math.max(granted, running), need = need, total = total, expires = now + lifetime,
}))
-- Long, so that a cluster that restarts whole finds its ledger and need not wait.
redis.call('PEXPIRE', ledger, 7 * 24 * 3600 * 1000)

return cjson.encode({
  granted = granted, total = least, rebuilding = rebuilding, turn = math.floor(now / lifetime),
  others = #others > 0 and others or nil,
})
