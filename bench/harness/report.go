package harness

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Table prints rows of equal length as Markdown. The first is the header.
func Table(rows [][]string) {
	widths := make([]int, len(rows[0]))
	rule := make([]string, len(widths))
	for i := range widths {
		for _, row := range rows {
			widths[i] = max(widths[i], 3, utf8.RuneCountInString(row[i]))
		}
		rule[i] = strings.Repeat("-", widths[i])
	}
	for _, row := range slices.Insert(slices.Clone(rows), 1, rule) {
		for i, cell := range row {
			fmt.Printf("| %-*s ", widths[i], cell)
		}
		fmt.Println("|")
	}
	fmt.Println()
}

// Report prints a figure that has no target.
func Report(what string, value float64) { fmt.Printf("- %s: %s\n", what, Figure(value)) }

// AtLeast prints a figure, and whether it reaches its target.
func AtLeast(what string, value, target float64) {
	judge(what, value, "at least", target, value >= target)
}

// AtMost prints a figure, and whether it stays within its target.
func AtMost(what string, value, target float64) {
	judge(what, value, "at most", target, value <= target)
}

func judge(what string, value float64, bound string, target float64, met bool) {
	verdict := "MISSED"
	if met {
		verdict = "met"
	}
	fmt.Printf("- %s: %s (target %s %s: %s)\n", what, Figure(value), bound, strconv.FormatFloat(target, 'f', -1, 64), verdict)
}

// Figure writes a value with about three significant digits.
func Figure(value float64) string {
	decimals := 2
	switch size := math.Abs(value); {
	case size >= 100 || value == math.Trunc(value):
		decimals = 0
	case size >= 10:
		decimals = 1
	case size < 1:
		decimals = 3
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

func summary(values []float64) string {
	if len(values) == 0 {
		return ""
	}
	low, high := Figure(slices.Min(values)), Figure(slices.Max(values))
	if low == high {
		return low
	}
	return fmt.Sprintf("%s (%s–%s)", Figure(Median(values)), low, high)
}
