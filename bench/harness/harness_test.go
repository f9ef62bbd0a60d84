package harness

import (
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

func runSuite(rounds int, f func(b *B)) bool {
	return Run(Suite{Name: "test", Run: f}, Options{Rounds: rounds, Duration: time.Second, Cases: regexp.MustCompile("")})
}

func TestContendersAlternateAndMediansGiveTheRatio(t *testing.T) {
	var order []string
	contender := func(name string, values ...float64) Contender {
		return Contender{name, func(*B) Sample {
			order = append(order, name)
			value := values[0]
			values = values[1:]
			return Sample{CPU: value, Rate: value}
		}}
	}
	var cpu, rate float64
	runSuite(3, func(b *B) {
		results := b.Compare(contender("a", 1, 90, 2), contender("b", 8, 7, 9))
		cpu, rate = results.Advantage(CPU, "a", "b"), results.Advantage(Rate, "a", "b")
	})
	if cpu != 4 || rate != 0.25 || !slices.Equal(order, []string{"a", "b", "b", "a", "a", "b"}) {
		t.Errorf("advantage %v in CPU and %v in rate, order %v", cpu, rate, order)
	}
}

func TestWrkMeasuresTheWorkerAndFailsOnWrongAnswers(t *testing.T) {
	testbed.Need(t, "nginx")
	testbed.Need(t, "wrk")
	for check, want := range map[string]bool{`body == "[1]"`: true, `body == "[2]"`: false} {
		passed := runSuite(1, func(b *B) {
			nginx := b.StartNginx(ServerCore, Nginx{Files: map[string]string{"list": "[1]"}})
			sample := b.Wrk(Load{URL: "http://" + nginx.Addr + "/list", Connections: 8, Check: check, Sampled: true}, nginx.PID)
			if sample[CPU] < 1 || sample[P99] <= 0 || sample[Rate] < 1 || b.RSS(nginx.PID) < 1<<20 {
				t.Errorf("implausible: %v, %d bytes", sample, b.RSS(nginx.PID))
			}
			t.Log(sample)
		})
		if passed != want {
			t.Errorf("%s: passed is %t", check, passed)
		}
	}
}
