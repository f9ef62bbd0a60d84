package links

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/setting"
)

func TestHoursAndDaysFollowTheZonesClock(t *testing.T) {
	now := time.Date(2027, 3, 29, 10, 20, 0, 0, time.UTC)
	for _, c := range []struct {
		statsRequest
		want string // the number of points, the first bound and the last
	}{
		{statsRequest{By: "day", TimeZone: "UTC"}, "30 2027-02-28T00:00:00Z 2027-03-30T00:00:00Z"},
		{statsRequest{By: "hour", TimeZone: "Asia/Kolkata"}, "48 2027-03-27T16:00:00+05:30 2027-03-29T16:00:00+05:30"},
		{statsRequest{By: "hour", TimeZone: "Europe/Berlin", From: "2027-03-28", To: "2027-03-28"}, "23 2027-03-28T00:00:00+01:00 2027-03-29T00:00:00+02:00"},
		{statsRequest{By: "hour", TimeZone: "America/New_York", From: "2026-11-01", To: "2026-11-01"}, "25 2026-11-01T00:00:00-04:00 2026-11-02T00:00:00-05:00"},
		{statsRequest{By: "day", TimeZone: "America/Santiago", From: "2024-09-08", To: "2024-09-09"}, "2 2024-09-08T01:00:00-03:00 2024-09-10T00:00:00-03:00"},
		{statsRequest{By: "day", TimeZone: "America/Santiago", From: "2024-09-07", To: "2024-09-08"}, "2 2024-09-07T00:00:00-04:00 2024-09-09T00:00:00-03:00"},
		{statsRequest{By: "day", TimeZone: "Asia/Tokyo", From: "2027-03-28T16:00:00Z"}, "1 2027-03-29T00:00:00+09:00 2027-03-30T00:00:00+09:00"},
	} {
		bounds, err := c.bounds(now)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(len(bounds)-1, " ", bounds[0].Format(time.RFC3339), " ", bounds[len(bounds)-1].Format(time.RFC3339)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestConfigFaultsAreFoundAtTheirKeys(t *testing.T) {
	cfg := DefaultConfig()
	cfg.BaseURL, cfg.Schemes = "https://s.example.com", []string{"mailto", "javascript"}
	cfg.Domains = []DomainConfig{{URL: "https://S.example.com"}, {URL: "go.example.tv"}, {URL: "https://a.example", NotFoundRedirect: "nowhere"}}
	report := setting.NewReport()
	cfg.Check(report)
	var paths []string
	for _, finding := range report.Findings() {
		paths = append(paths, strings.Join(finding.Path, "."))
	}
	if got := strings.Join(paths, " "); got != "domains.0.url domains.1.url domains.2.not_found_redirect schemes.1" {
		t.Errorf("got %s", got)
	}
}
