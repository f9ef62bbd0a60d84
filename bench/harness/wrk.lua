-- Follows a load's own script. wrk runs one thread, in a Lua state of its own.
wrong, served, first_wrong = 0, 0, ""

if is_right then
  function response(status, headers, body)
    if not is_right(status, headers, body) then
      wrong = wrong + 1
      if wrong == 1 then first_wrong = "first wrong answer: " .. status .. " " .. body:sub(1, 300) end
    elseif is_served and is_served(status, headers, body) then
      served = served + 1
    end
  end
end

local worker
function setup(thread) worker = thread end

function done(summary, latency)
  local e = summary.errors
  io.write(string.format("figures: %d %d000 %d %d %d %d %d %d\n%s",
    summary.requests, summary.duration, latency:percentile(50) * 1000, latency:percentile(99) * 1000,
    e.connect + e.read + e.write + e.timeout, e.status, worker:get("wrong"), worker:get("served"), worker:get("first_wrong")))
end
