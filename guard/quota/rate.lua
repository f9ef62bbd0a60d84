-- Adds to each key the time that its calls cost, and returns how far each is
-- from rested. A key holds the moment at which it will be, in microseconds.
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]
local debts = {}
for i, key in ipairs(KEYS) do
  -- The calls were made over the last while, so some of their cost is paid already.
  local cost, age = tonumber(ARGV[2 * i - 1]), tonumber(ARGV[2 * i])
  local rested = math.max(tonumber(redis.call('GET', key)) or 0, now - age) + cost
  debts[i] = math.max(rested - now, 0)
  -- It outlives its debt, for the nodes that have yet to report the same while.
  redis.call('SET', key, string.format('%.0f', rested), 'PX', math.ceil((debts[i] + 2 * age) / 1000) + 1)
end
return debts
