package visitor

import "bytes"

// maxHostBytes is the longest name that DNS allows.
const maxHostBytes = 253

// ReferrerHost returns the host of a Referer header, in lower case and without
// "www.". It is empty for anything but a name: a numeric address is not kept.
// The result is part of header, whose letters it changes.
func ReferrerHost(header []byte) []byte {
	_, host, _ := bytes.Cut(header, []byte("://"))
	hasLetter := false
scan:
	for i, b := range host {
		switch {
		case 'a' <= b|0x20 && b|0x20 <= 'z':
			host[i], hasLetter = b|0x20, true
		case '0' <= b && b <= '9', b == '.', b == '-', b == '_':
		case b == '/', b == '?', b == '#', b == ':' && !bytes.ContainsRune(host[i:], '@'):
			host = host[:i]
			break scan
		default:
			return nil
		}
	}
	if !hasLetter || len(host) > maxHostBytes {
		return nil
	}
	return bytes.TrimPrefix(host, []byte("www."))
}
