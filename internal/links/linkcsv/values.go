package linkcsv

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// countPattern matches a whole number with its thousands grouped, or with
// decimals that are zero. A count has no fraction, so 1.234 is not ambiguous.
var countPattern = regexp.MustCompile(`^(\d{1,3}(?:[,. '’\x{a0}\x{202f}]\d{3})+|\d{1,2}(?:,\d\d)+,\d{3}|\d+)(?:[.,]00?)?$`)

var exponentPattern = regexp.MustCompile(`^(\d)[.,](\d{1,20})[Ee]\+(\d\d?)$`)

// maxCount keeps sums of counts within what JSON numbers hold exactly.
const maxCount = 1 << 50

func parseCount(what, cell string) (int64, error) {
	if isEmpty(cell) {
		return 0, nil
	}
	n, err := strconv.ParseInt(cell, 10, 64)
	if err != nil {
		if m := countPattern.FindStringSubmatch(cell); m != nil {
			n, err = strconv.ParseInt(strings.Map(keepDigit, m[1]), 10, 64)
		} else if m := exponentPattern.FindStringSubmatch(cell); m != nil {
			whole := 1 + atoi(m[3]) // digits before the point
			digits := m[1] + m[2]
			if len(digits) < whole {
				return 0, fmt.Errorf("a spreadsheet has rounded %s to %s: show that column as whole numbers and save again", what, cell)
			}
			if strings.Trim(digits[whole:], "0") == "" {
				n, err = strconv.ParseInt(digits[:whole], 10, 64)
			}
		}
	}
	if err != nil || n < 0 || n > maxCount {
		return 0, fmt.Errorf("%s must be a whole number, not %.40q", what, cell)
	}
	return n, nil
}

func keepDigit(r rune) rune {
	if r < '0' || r > '9' {
		return -1
	}
	return r
}

func parseYesNo(what, cell string, blank bool) (bool, error) {
	switch strings.ToLower(cell) {
	case "true", "yes", "y", "1":
		return true, nil
	case "false", "no", "n", "0":
		return false, nil
	case "":
		return blank, nil
	}
	return false, fmt.Errorf("%s must be true or false, not %.40q", what, cell)
}

// isEmpty reports whether a cell is a spreadsheet's or a database's way to write nothing.
func isEmpty(cell string) bool {
	return cell == "" || cell == "-" || cell == `\N` || strings.EqualFold(cell, "null")
}

// isBlank also takes "n/a", for what a link need not have. A count of clicks
// that is not available is not zero.
func isBlank(cell string) bool { return isEmpty(cell) || strings.EqualFold(cell, "n/a") }
