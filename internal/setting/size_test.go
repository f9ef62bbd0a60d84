package setting

import (
	"strconv"
	"testing"
)

func TestSizesAreReadWithTheirUnits(t *testing.T) {
	for text, want := range map[string]Size{"4096": 4096, "64KiB": 64 * KiB, "1MB": 1_000_000, "1.5 gib": 3 * GiB / 2, "": -1, "-1": -1, "8EiB": -1, "lots": -1, "1,5MB": -1} {
		got := Size(-1)
		if err := got.UnmarshalText([]byte(text)); got != want || (err != nil) != (want == -1) {
			t.Errorf("%q: got %d, %v", text, got, err)
		}
	}
}

func FuzzASizeIsNeverNegative(f *testing.F) {
	for _, seed := range []string{"64KiB", "1,5MB", "9223372036854775807", "15EiB", "1e3", "."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var size Size
		err := size.UnmarshalText([]byte(text))
		if plain, notPlain := strconv.ParseUint(text, 10, 53); size < 0 || notPlain == nil && (err != nil || size != Size(plain)) {
			t.Errorf("%q is read as %d, %v", text, size, err)
		}
	})
}
