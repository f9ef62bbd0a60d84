package guard_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"math"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/weirproject/weir/guard"
)

func TestAWrongSettingIsNamed(t *testing.T) {
	for want, config := range map[string]interface{ Validate() error }{
		"guard: timeout must be above zero":         guard.Config{Timeout: -1},
		"guard: min_budget must be between":         guard.Config{Timeout: 10 * ms, MinBudget: 20 * ms},
		"guard: max_in_flight must be above zero":   guard.Config{MaxInFlight: -1},
		"guard: breaker.failure_ratio must be":      guard.Config{Breaker: guard.BreakerConfig{FailureRatio: 40}},
		"guard: retry.budget must be":               guard.Config{Retry: guard.RetryConfig{Budget: math.NaN()}},
		"guard: classes must reserve fewer":         guard.Config{MaxInFlight: 4, Classes: map[string]guard.Class{"a": {Reserve: 2}, "b": {Reserve: 2}}},
		"guard: classes.batch.min_share must be":    guard.GateConfig{Classes: map[string]guard.Class{guard.Batch: {MinShare: -1}}},
		"guard: rate is required":                   guard.RateLimitConfig{},
		"guard: burst must refill within ten years": guard.RateLimitConfig{Rate: twentyASecond, Burst: math.MaxInt},
	} {
		if err := config.Validate(); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := guard.New(guard.Config{Timeout: -1}); err == nil {
		t.Error("New took a wrong config")
	}
}

func TestConfigIsReadFromYAMLAndDefaultsAreStable(t *testing.T) {
	var config guard.Config
	text := "{max_in_flight: 8, timeout: 4ms, classes: {batch: {reserve: 2}}, breaker: {min_calls: 9}, retry: {attempts: 1}}"
	if err := yaml.Unmarshal([]byte(text), &config); err != nil {
		t.Fatal(err)
	}
	got := newGuard(t, config).Config()
	if got.MaxInFlight != 8 || got.MinBudget != 2*ms || got.Classes[guard.Batch].Reserve != 2 || got.Classes[guard.Online].Priority != 100 ||
		got.Breaker.MinCalls != 9 || got.Breaker.Window != 20*time.Second || got.Retry.Attempts != 1 {
		t.Errorf("%+v", got)
	}
	if !reflect.DeepEqual(got.WithDefaults(), got) || len(config.Classes) != 1 {
		t.Error("filling in defaults twice changed them, or changed the caller's map")
	}
}

func TestThePackageIsInertAndNeedsOnlyTheStandardLibrary(t *testing.T) {
	names, err := filepath.Glob("*.go")
	if err != nil || len(names) == 0 {
		t.Fatal(names, err)
	}
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.ImportSpec:
				if strings.Contains(node.Path.Value, ".") || node.Path.Value == `"os/signal"` {
					t.Errorf("%s imports %s", name, node.Path.Value)
				}
			case *ast.FuncDecl:
				if node.Name.Name == "init" {
					t.Errorf("%s has an init function", name)
				}
			case *ast.GoStmt:
				t.Errorf("%s starts a goroutine", name)
			}
		}
	}
}
