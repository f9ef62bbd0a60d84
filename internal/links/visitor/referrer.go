package visitor

import (
	"bytes"
	"slices"
)

// maxHostBytes is the longest name that DNS allows.
const maxHostBytes = 253

// ReferrerHost returns the host of a Referer header, in lower case and without
// "www.". It is empty for anything but a name: a numeric address is not kept.
// The result is part of header, whose letters it changes.
func ReferrerHost(header []byte) []byte {
	_, host, _ := bytes.Cut(header, []byte("://"))
	if end := slices.IndexFunc(host, func(b byte) bool { return b == '/' || b == '?' || b == '#' }); end >= 0 {
		host = host[:end]
	}
	if bytes.IndexByte(host, '@') >= 0 {
		return nil
	}
	host, _, _ = bytes.Cut(host, []byte(":"))
	for i, b := range host {
		switch {
		case 'a' <= b|0x20 && b|0x20 <= 'z':
			host[i] = b | 0x20
		case '0' <= b && b <= '9', b == '.', b == '-', b == '_':
		default:
			return nil
		}
	}
	host = bytes.TrimPrefix(host, []byte("www."))
	if len(host) > maxHostBytes || !slices.ContainsFunc(host, func(b byte) bool { return b >= 'a' }) {
		return nil
	}
	return host
}
