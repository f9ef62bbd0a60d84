package visitor

import (
	"slices"
	"strings"
)

// botMarks are parts of the User-Agent of crawlers, link previews and monitors.
// An app's name alone is no mark where its built-in browser sends it too, and
// HTTP tools such as curl are people's.
var botMarks = []string{
	"bot", "crawl", "spider", "slurp", "preview", "scanner", "fetcher", "archiver", "+http", "headlesschrome",
	"facebookexternalhit", "facebookcatalog", "meta-external", "slack-imgproxy", "embedly", "iframely", "vkshare",
	"mastodon/", "pleroma", "akkoma", "misskey", "cardyb", "synapse", "kakaotalk-scrap", "line-poker", "snap url",
	"googleother", "google-inspectiontool", "google-read-aloud", "google-safety", "googleimageproxy",
	"google-pagerenderer", "mediapartners-google", "apis-google", "chrome-lighthouse", "ms-office", "msoffice",
	"microsoft office", "chatgpt-user", "claude-user", "perplexity-user",
	"pingdom", "statuscake", "site24x7", "uptime", "datadog", "newrelicpinger", "blackbox-exporter", "kube-probe",
}

// botPrefixes mark an app's preview only at the start of the header.
var botPrefixes = []string{"whatsapp", "viber", "pinterest/"}

func isBot(header string) bool {
	header = strings.ReplaceAll(strings.ToLower(header), "cubot", "") // a maker of phones
	return slices.ContainsFunc(botMarks, func(mark string) bool { return strings.Contains(header, mark) }) ||
		slices.ContainsFunc(botPrefixes, func(prefix string) bool { return strings.HasPrefix(header, prefix) })
}
