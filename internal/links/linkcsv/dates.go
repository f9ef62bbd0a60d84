package linkcsv

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// DateOrder says how to read a date such as 01/02/2024.
type DateOrder string

// The orders. With none, a date that could be either is refused.
const (
	DayFirst   DateOrder = "dmy"
	MonthFirst DateOrder = "mdy"
)

// dates reads a date in the spellings that exports and spreadsheets use.
type dates struct {
	order DateOrder
	zone  *time.Location // for a time that names none
}

var (
	// clockPattern finds the time of day, and the zone, at the end of a date.
	clockPattern = regexp.MustCompile(`(?i)(?:T|,? +(?:at )?)(\d\d?):(\d\d)(?::(\d\d)([.,]\d{1,9})?)? ?([AP]M)? ?(Z|UTC|GMT)? ?([+-]\d\d(?::?\d\d)?)?(?: UTC)?$`)
	// numericDayPattern matches a day that ends with its year.
	numericDayPattern = regexp.MustCompile(`^(\d\d?)([./-]) ?(\d\d?)[./-] ?(\d\d|\d{4})$`)

	dayLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2006年1月2日",
		"Jan 2 2006", "January 2 2006", "2 Jan 2006", "2 January 2006", "2-Jan-2006", "2-Jan-06",
		"Mon 2 Jan 2006", "Mon Jan 2 2006", "Monday January 2 2006", "Monday 2 January 2006",
	}
	spaces = strings.NewReplacer("\u00a0", " ", "\u202f", " ")
)

// parse returns the zero time for an empty cell.
func (d dates) parse(cell string) (time.Time, error) {
	if isBlank(cell) || strings.HasPrefix(cell, "0000-00-00") {
		return time.Time{}, nil
	}
	if t, err := time.ParseInLocation(time.DateTime, cell, d.zone); err == nil {
		return t, nil
	}
	if t, err := time.Parse(time.RFC3339, cell); err == nil {
		return t, nil
	}
	if t, ok := d.parseNumber(cell); ok {
		return t, nil
	}
	day := spaces.Replace(cell)
	clock := clockPattern.FindStringSubmatch(day)
	if clock != nil {
		day = strings.TrimSuffix(day, clock[0])
	}
	t, err := d.parseDay(day)
	if err != nil {
		return t, fmt.Errorf("the date %.60q %w", cell, err)
	}
	if clock == nil {
		return t, nil
	}
	t, ok := withClock(t, clock)
	if !ok {
		return t, fmt.Errorf("the date %.60q has no valid time of day", cell)
	}
	return t, nil
}

// parseNumber reads Unix seconds or milliseconds, or a spreadsheet's count of
// days. For dates from 1982 on, the three ranges do not meet.
func (d dates) parseNumber(cell string) (time.Time, bool) {
	n, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	switch {
	case err != nil || strings.ContainsAny(cell, "eE"): // 1.7E+09 has lost its digits
	case n >= 30_000 && n < 100_000:
		return time.Date(1899, 12, 30, 0, 0, int(n*86400+0.5), 0, d.zone), true
	case n >= 3e8 && n < 1e10:
		return time.Unix(int64(n), 0), true
	case n >= 3e11 && n < 1e13:
		return time.UnixMilli(int64(n)), true
	}
	return time.Time{}, false
}

func (d dates) parseDay(text string) (time.Time, error) {
	layouts := dayLayouts
	if m := numericDayPattern.FindStringSubmatch(text); m != nil {
		first, second := atoi(m[1]), atoi(m[3])
		order := d.order
		switch {
		case order != "":
		case first > 12 || first == second || (m[2] == "." && second <= 12): // no country puts the month first with dots
			order = DayFirst
		case second > 12:
			order = MonthFirst
		default:
			return time.Time{}, errAmbiguousDate
		}
		if order == MonthFirst {
			first, second = second, first
		}
		text, layouts = fmt.Sprintf("%d/%d/%s", first, second, m[4]), []string{"2/1/2006", "2/1/06"}
	}
	text = strings.ReplaceAll(text, ",", "")
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, text, d.zone); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errUnreadableDate
}

var (
	errAmbiguousDate  = fmt.Errorf("is ambiguous: set the date order to %s (day first) or %s (month first)", DayFirst, MonthFirst)
	errUnreadableDate = fmt.Errorf("cannot be read: write it like %s", time.DateTime)
)

// withClock sets on day the time that [clockPattern] matched.
func withClock(day time.Time, clock []string) (time.Time, bool) {
	hour, minute, second := atoi(clock[1]), atoi(clock[2]), atoi(clock[3])
	nanos := atoi((clock[4] + "0000000000")[1:10])
	if half := strings.ToUpper(clock[5]); half == "PM" && hour < 12 {
		hour += 12
	} else if half == "AM" && hour == 12 {
		hour = 0
	}
	zone := day.Location()
	if offset := strings.Replace(clock[7], ":", "", 1); offset != "" {
		zone = time.FixedZone("", atoi(offset[:3])*3600+atoi(offset[:1]+offset[3:])*60)
	} else if clock[6] != "" {
		zone = time.UTC
	}
	t := time.Date(day.Year(), day.Month(), day.Day(), hour, minute, second, nanos, zone)
	return t, hour < 24 && minute < 60 && second < 60
}

// atoi reads digits that a pattern has matched, and gives 0 for none.
func atoi(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}
