-- Publishes a payload to the nodes that hold a name, and to the sender only if it
-- asks. Returns how many heard it, how many did not, and whether the sender did.
local field, channels, sender, looped, payload = ARGV[1], ARGV[2], ARGV[3], ARGV[4] == '1', ARGV[5]
local heard, unheard, home = 0, 0, 0
for node in string.gmatch(redis.call('HGET', KEYS[1], field) or '', '[^,]+') do
  if node ~= sender or looped then
    if redis.call('PUBLISH', channels .. node, payload) == 0 then
      unheard = unheard + 1
    else
      heard = heard + 1
      if node == sender then home = 1 end
    end
  end
end
return {heard, unheard, home}
