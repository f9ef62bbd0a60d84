package links

import (
	"bytes"
	"fmt"

	"github.com/weirproject/weir/bench/harness"
)

// Link i has a code that looks random, and that Go and Lua can both work out.
const (
	base62      = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	codeSpace   = 62 * 62 * 62 * 62 * 62 * 62
	codeStep    = 734_019_469 // shares no factor with codeSpace, and ten million steps stay exact in Lua
	targetStart = "https://example.com/articles/"
)

func code(i int) string {
	var digits [6]byte
	for n, d := (i+1)*codeStep%codeSpace, 0; d < len(digits); n, d = n/62, d+1 {
		digits[d] = base62[n%62]
	}
	return string(digits[:])
}

func target(i int) string { return fmt.Sprintf("%s%d?utm_source=newsletter", targetStart, i) }

func exportOf(links int) []byte {
	topics := []string{"Spring sale", "Release notes", "Webinar", "Job opening", "Customer story", "Weekly digest", "Survey"}
	var file bytes.Buffer
	file.WriteString("createdAt,domain,shortCode,shortUrl,longUrl,title,tags,visits\n")
	for i := range links {
		fmt.Fprintf(&file, "2026-03-01T10:00:00+00:00,DEFAULT,%[1]s,https://s.example.com/%[1]s,%s,%s %d,email|campaign-%d,0\n",
			code(i), target(i), topics[i%len(topics)], i%1000, i/500)
	}
	return file.Bytes()
}

// traffic is a Lua expression for the next code, and the check of its answer.
type traffic struct{ code, check string }

const redirects = `status == 302 and headers["Location"]:find("` + targetStart + `", 1, true) == 1`

var (
	hotTraffic     = traffic{`"` + code(0) + `"`, `status == 302 and headers["Location"] == "` + target(0) + `"`}
	zipfTraffic    = traffic{"code(math.floor(links ^ math.random()) - 1)", redirects} // exponent 1
	uniformTraffic = traffic{"code(math.random(0, links - 1))", redirects}
	unknownTraffic = traffic{`code(math.random(0, links - 1)) .. math.random(1e6)`, "status == 404"}
)

const browserAgent = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36"

const browserHeaders = `User-Agent: ` + browserAgent + `\r\n` +
	`Accept: text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,image/apng,*/*;q=0.8\r\n` +
	`Accept-Encoding: gzip, deflate, br, zstd\r\nAccept-Language: en-US,en;q=0.9\r\nReferer: https://news.example.org/\r\n` +
	`Sec-Fetch-Dest: document\r\nSec-Fetch-Mode: navigate\r\nSec-Fetch-Site: cross-site\r\nUpgrade-Insecure-Requests: 1\r\n`

const trafficScript = `
local links, digits = %d, {("%s"):byte(1, 62)}
local function code(i)
  local n = (i + 1) * %d %% %d
  local function digit(place) return digits[math.floor(n / place) %% 62 + 1] end
  return string.char(digit(1), digit(62), digit(62^2), digit(62^3), digit(62^4), digit(62^5))
end
local a, b, c, d = io.open("/dev/urandom", "rb"):read(4):byte(1, 4)
math.randomseed(((a * 256 + b) * 256 + c) * 256 + d)
function request() return "GET /" .. %s .. " HTTP/1.1\r\nHost: s.example.com\r\n%s\r\n" end`

func (t traffic) load(addr string, links int) harness.Load {
	return harness.Load{
		URL: "http://" + addr, Connections: connections, Check: t.check, Sampled: true,
		Script: fmt.Sprintf(trafficScript, links, base62, codeStep, codeSpace, t.code, browserHeaders),
	}
}
