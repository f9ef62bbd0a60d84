package harness

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"
)

// Metric is a column of results.
type Metric struct {
	Name           string // with its unit
	HigherIsBetter bool
}

// The metrics that B.Wrk fills in. Suites declare their own beside them.
var (
	CPU  = Metric{Name: "CPU µs/op"}
	Rate = Metric{Name: "ops/s", HigherIsBetter: true}
	P99  = Metric{Name: "p99 ms"}
)

// Sample is what one round measured.
type Sample map[Metric]float64

// Contender is one side of a comparison.
type Contender struct {
	Name string
	// Round measures once. What it starts with b ends with the round.
	Round func(b *B) Sample
}

// Results holds the samples of a comparison.
type Results struct {
	b       *B
	samples map[string][]Sample
}

// Compare runs the contenders in turn, Rounds times, each time starting with
// the next. It prints each metric's median and range.
func (b *B) Compare(contenders ...Contender) Results {
	results := Results{b, map[string][]Sample{}}
	var metrics []Metric
	for round := range b.Rounds {
		for i := range contenders {
			contender := contenders[(round+i)%len(contenders)]
			r := b.child(contender.Name)
			var sample Sample
			if !r.run(func() { sample = contender.Round(r) }) || r.Failed() {
				runtime.Goexit() // figures from wrong answers are not printed
			}
			results.samples[contender.Name] = append(results.samples[contender.Name], sample)
			for metric := range sample {
				if !slices.Contains(metrics, metric) {
					metrics = append(metrics, metric)
				}
			}
		}
	}
	slices.SortFunc(metrics, func(x, y Metric) int { return cmp.Compare(x.Name, y.Name) })
	rows := [][]string{{""}}
	for _, metric := range metrics {
		rows[0] = append(rows[0], metric.Name)
	}
	for _, contender := range contenders {
		row := []string{contender.Name}
		for _, metric := range metrics {
			row = append(row, summary(results.values(contender.Name, metric)))
		}
		rows = append(rows, row)
	}
	Table(rows)
	return results
}

func (r Results) values(name string, metric Metric) []float64 {
	var values []float64
	for _, sample := range r.samples[name] {
		if value, ok := sample[metric]; ok {
			values = append(values, value)
		}
	}
	return values
}

// Median returns a contender's median.
func (r Results) Median(name string, metric Metric) float64 {
	values := r.values(name, metric)
	if len(values) == 0 {
		r.b.Fatalf("%s has no %s", name, metric.Name)
	}
	return Median(values)
}

// Advantage returns how many times better name's median is than peer's.
func (r Results) Advantage(metric Metric, name, peer string) float64 {
	if metric.HigherIsBetter {
		return r.Median(name, metric) / r.Median(peer, metric)
	}
	return r.Median(peer, metric) / r.Median(name, metric)
}

// Ratio prints name's Advantage over peer, against a target unless that is 0.
func (r Results) Ratio(metric Metric, name, peer string, target float64) {
	what := fmt.Sprintf("%s against %s, times better in %s", name, peer, metric.Name)
	if target == 0 {
		Report(what, r.Advantage(metric, name, peer))
		return
	}
	AtLeast(what, r.Advantage(metric, name, peer), target)
}

// Median returns the middle of at least one value.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Percentile sorts at least one duration and returns the one at a percent, such as 99.
func Percentile(durations []time.Duration, percent float64) time.Duration {
	slices.Sort(durations)
	return durations[max(0, int(math.Ceil(percent/100*float64(len(durations))))-1)]
}

// Millis returns d in milliseconds.
func Millis(d time.Duration) float64 { return d.Seconds() * 1e3 }

// MicrosEach returns total divided among n operations, in microseconds.
func MicrosEach(total time.Duration, n int) float64 { return total.Seconds() * 1e6 / float64(n) }
