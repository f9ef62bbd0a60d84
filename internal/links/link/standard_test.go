package link

import (
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"testing"
)

// standardCases is web-platform-tests' URL set, which is kept beside the repository.
const standardCases = "../../../../shared/data/urltestdata.json"

// brokenPunycode matches the hosts that the standard lets through and Weir refuses.
var brokenPunycode = regexp.MustCompile(`(?i)xn--(pokxncvks|/)$`)

func TestTargetsFollowTheURLStandard(t *testing.T) {
	file, err := os.ReadFile(standardCases)
	if errors.Is(err, os.ErrNotExist) {
		t.Skip(err)
	}
	var entries []json.RawMessage
	if err = errors.Join(err, json.Unmarshal(file, &entries)); err != nil {
		t.Fatal(err)
	}
	absolute, tried := regexp.MustCompile(`(?i)^\s*https?://`), 0
	for _, entry := range entries {
		var c struct{ Input, Href string }                                      // no Href: the input is not a URL
		if json.Unmarshal(entry, &c) != nil || !absolute.MatchString(c.Input) { // comments are strings
			continue
		}
		tried++
		if got, err := CleanTarget(c.Input, nil); got != c.Href && (err == nil || !brokenPunycode.MatchString(c.Input)) {
			t.Errorf("%+q became %q, %v; want %q", c.Input, got, err, c.Href)
		}
	}
	if tried < 300 {
		t.Errorf("only %d cases were tried", tried)
	}
}
