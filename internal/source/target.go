package source

import (
	"fmt"
	"net/url"
	"strings"
)

// CheckTarget returns an error unless target, an escaped path with an optional
// query, stays under the base URL that it is appended to.
func CheckTarget(target string) error {
	u, err := url.ParseRequestURI(target)
	switch {
	case !strings.HasPrefix(target, "/") || strings.HasPrefix(target, "//"):
		return fmt.Errorf("the path %q must start with one /", target)
	case err != nil || strings.ContainsAny(target, " #"):
		return fmt.Errorf("the path %q has a space, a #, a control character or a broken %% escape", target)
	case HasDotSegment(u.Path):
		return fmt.Errorf("the path %q cannot have . or .. as a segment", target)
	}
	return nil
}

// HasDotSegment reports whether an unescaped path has a segment that some
// server reads as "." or "..": they differ on %2F, backslashes and "..;".
func HasDotSegment(path string) bool {
	if !strings.Contains(path, ".") {
		return false
	}
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
		if name, _, _ := strings.Cut(segment, ";"); name == "." || name == ".." {
			return true
		}
	}
	return false
}
