package links

import (
	"context"
	"time"
	_ "time/tzdata" // a container image often has no zones

	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/links/clicks"
)

// maxPoints is a leap year of hours.
const maxPoints = 366 * 24

// LinkStats describes a link's clicks from one time up to another. Imported
// totals have no times, and are left out.
type LinkStats struct {
	From     time.Time `json:"from"`
	To       time.Time `json:"to"`
	By       string    `json:"by"`
	TimeZone string    `json:"tz"`
	clicks.Stats
}

type statsRequest struct {
	Address
	By       string `query:"by" enum:"hour,day" default:"day"`
	TimeZone string `query:"tz" default:"UTC" example:"Asia/Kolkata"`
	From     string `query:"from" doc:"A date or an RFC 3339 time. Absent: 30 days or 48 hours before the end"`
	To       string `query:"to" doc:"A date, which is included, or an RFC 3339 time. Absent: now"`
}

func (s *Service) stats(ctx context.Context, in *statsRequest) (*admin.Body[LinkStats], error) {
	bounds, err := in.bounds(time.Now())
	if err != nil {
		return nil, err
	}
	l, err := s.find(ctx, in.Address)
	if err != nil {
		return nil, err
	}
	stats, err := clicks.ReadStats(ctx, s.db, l.ID, bounds)
	if err != nil {
		return nil, err
	}
	return &admin.Body[LinkStats]{Body: LinkStats{bounds[0], bounds[len(bounds)-1], in.By, in.TimeZone, *stats}}, nil
}

// bounds returns the start of each hour or day that the range touches, and the end of the last.
func (in *statsRequest) bounds(now time.Time) ([]time.Time, error) {
	zone, err := loadZone(in.TimeZone)
	if err != nil {
		return nil, err
	}
	to := now.Add(time.Nanosecond).In(zone)
	if in.To != "" {
		if to, err = parseBound("to", in.To, zone, 1); err != nil {
			return nil, err
		}
	}
	from, step := to.Add(-time.Nanosecond).AddDate(0, 0, -29), dayStart
	if in.By == "hour" {
		from, step = to.Add(-time.Nanosecond-47*time.Hour), hourStart
	}
	if in.From != "" {
		if from, err = parseBound("from", in.From, zone, 0); err != nil {
			return nil, err
		}
	}
	if !from.Before(to) {
		return nil, admin.Invalid("from must be before to")
	}
	bounds := []time.Time{step(from, 0)}
	for last := bounds[0]; last.Before(to); bounds = append(bounds, last) {
		if len(bounds) > maxPoints {
			return nil, admin.Invalid("the range has more than %d %ss", maxPoints, in.By)
		}
		last = step(last, 1)
	}
	return bounds, nil
}

func loadZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" {
		return nil, admin.Invalid("tz: %.60q is not a time zone, such as Europe/Berlin", name)
	}
	return zone, nil
}

// parseBound reads a time, or a date as the start of the day that is days later.
func parseBound(name, text string, zone *time.Location, days int) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, text)
	if day, dayErr := time.ParseInLocation(time.DateOnly+" 15", text+" 12", zone); dayErr == nil {
		t, err = dayStart(day, days), nil
	}
	if err != nil || t.Year() < 1980 || t.Year() > 2400 {
		return t, admin.Invalid("%s: %.60q is not a date from 1980 to 2400, such as 2027-01-31 or 2027-01-31T12:00:00Z", name, text)
	}
	return t.In(zone), nil
}

// dayStart returns the start of the day that is days after t's, in t's zone.
func dayStart(t time.Time, days int) time.Time {
	start := time.Date(t.Year(), t.Month(), t.Day()+days, 0, 0, 0, 0, t.Location())
	if start.Hour() > 12 { // the clocks skipped this midnight
		_, start = start.ZoneBounds()
	}
	return start
}

// hourStart returns the start of the hour that is hours after t's, in t's zone.
func hourStart(t time.Time, hours int) time.Time {
	past := time.Duration(t.Minute()*60+t.Second())*time.Second + time.Duration(t.Nanosecond())
	return t.Add(time.Duration(hours)*time.Hour - past)
}
