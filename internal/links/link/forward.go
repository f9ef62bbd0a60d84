package link

import "strings"

// AppendForwarded appends target to dst with the visitor's query merged in,
// before the fragment. A visitor's parameter replaces the target's of the same
// name; all else keeps its bytes and its order.
func AppendForwarded(dst []byte, target, query string) []byte {
	if query == "" {
		return append(dst, target...)
	}
	fragment := ""
	if i := strings.IndexByte(target, '#'); i >= 0 {
		target, fragment = target[:i], target[i:]
	}
	base, own, _ := strings.Cut(target, "?")
	dst = append(append(dst, base...), '?')
	if own != "" {
		replaced := make(map[string]bool)
		for parameter := range strings.SplitSeq(query, "&") {
			name, _, _ := strings.Cut(parameter, "=")
			replaced[name] = true
		}
		for parameter := range strings.SplitSeq(own, "&") {
			if name, _, _ := strings.Cut(parameter, "="); !replaced[name] {
				dst = append(append(dst, parameter...), '&')
			}
		}
	}
	return append(appendQuery(dst, query), fragment...)
}

// appendQuery escapes only what a browser would have escaped itself.
func appendQuery(dst []byte, query string) []byte {
	const hex = "0123456789ABCDEF"
	for _, b := range []byte(query) {
		if b <= ' ' || b >= 0x7f || b == '"' || b == '#' || b == '<' || b == '>' {
			dst = append(dst, '%', hex[b>>4], hex[b&15])
		} else {
			dst = append(dst, b)
		}
	}
	return dst
}
