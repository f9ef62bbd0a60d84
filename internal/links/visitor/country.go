package visitor

import (
	"fmt"
	"net/netip"
	"os"

	"github.com/oschwald/maxminddb-golang/v2"
)

// Country is a two-letter country code as a number. Zero is unknown.
type Country uint16

// ParseCountry reads a code such as "DE". Anything else is unknown, as is
// "XX", which proxies send when they cannot tell.
func ParseCountry(code []byte) Country {
	if len(code) != 2 {
		return 0
	}
	first, second := code[0]|0x20-'a', code[1]|0x20-'a'
	if first >= 26 || second >= 26 || (first == 'x'-'a' && second == first) {
		return 0
	}
	return 1 + Country(first)*26 + Country(second)
}

func (c Country) String() string {
	if c == 0 {
		return Unknown
	}
	return string([]byte{'A' + byte((c-1)/26), 'A' + byte((c-1)%26)})
}

// Atlas finds the country of an address in a MaxMind-format file.
type Atlas struct{ file *maxminddb.Reader }

// OpenAtlas reads the whole file: a mapped one would crash the process when
// an update overwrote it.
func OpenAtlas(path string) (*Atlas, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := maxminddb.OpenBytes(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &Atlas{file: file}, nil
}

// Country returns the address's country, or zero.
func (a *Atlas) Country(address netip.Addr) Country {
	record := a.file.Lookup(address)
	var code string
	if err := record.DecodePath(&code, "country", "iso_code"); err != nil || code == "" {
		_ = record.DecodePath(&code, "country_code") // IPinfo's layout; a failure leaves it unknown
	}
	return ParseCountry([]byte(code))
}
