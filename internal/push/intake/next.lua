-- Returns a stream's last id, then an id, a size and a value for each of its
-- oldest entries that are not acknowledged. It is one script so that no other
-- node can take new entries between the look at the pending ones and the read.
local stream, group, field = KEYS[1], ARGV[1], ARGV[2]
local count, max_record, room = ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])

local function read(from)
  local reply = redis.call('XREADGROUP', 'GROUP', group, 'weir', 'COUNT', count, 'STREAMS', stream, from)
  return reply and reply[1][2] or {}
end

if not pcall(redis.call, 'XPENDING', stream, group) then
  redis.call('XGROUP', 'CREATE', stream, group, '0', 'MKSTREAM')
end
local entries = read('0')
if #entries == 0 then entries = read('>') end
if #entries == 0 then
  local last = redis.call('XREVRANGE', stream, '+', '-', 'COUNT', 1)[1]
  return {last and last[1] or '0'}
end

local out = {''}
for _, entry in ipairs(entries) do
  local fields, size, value = entry[2], 'gone', ''
  if fields then
    size = 'other'
    for i = 1, #fields, 2 do
      if fields[i] == field then size, value = tostring(#fields[i + 1]), fields[i + 1] end
    end
    if size == 'other' then value = table.concat(fields, ' ') end
  end
  value = string.sub(value, 1, max_record)
  out[#out + 1], out[#out + 2], out[#out + 3] = entry[1], size, value
  room = room - #value
  if room <= 0 then break end -- the rest stay pending, and come next
end
return out
