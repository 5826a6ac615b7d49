package flags

import "testing"

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "8": 8, "010": 10, "0x10": 16, "0x1b": 27, "4k": 4096, "1.5G": 3 << 29, "1MB": 1 << 20, "1MiB": 1 << 20, "2 M": 2 << 20, "1e3": 1000, "8B": 8, "1T": 1 << 40,
	} {
		if got, err := Size(text); got != want || err != nil {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1", "M", "1X", "1,5G", "inf", "NaN", "1e30", "9999999999G", "1MM"} {
		if got, err := Size(text); err == nil {
			t.Errorf("%q is taken for %d", text, got)
		}
	}
}
