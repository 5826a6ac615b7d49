package units

import (
	"strings"
	"testing"
)

func TestFoldHosts(t *testing.T) {
	for hosts, want := range map[string]string{
		"":                                   "",
		"node07.example.com node07":          "node07",
		"a.example.com/p1 10.0.0.7/p2":       "10.0.0.7/p2,a/p1",
		"node03 node01 node02 node07 gpu5":   "gpu5,node[01-03,07]",
		"n n9 n10 n11 n09 r1-n2 r1-n3 r2-n2": "n,n[9,09-11],r1-n[2-3],r2-n2",
	} {
		if got := FoldHosts(strings.Fields(hosts)); got != want {
			t.Errorf("%q: got %q, want %q", hosts, got, want)
		}
	}
}

func TestShortHost(t *testing.T) {
	for host, want := range map[string]string{"gpu1": "gpu1", "gpu1.site.org": "gpu1", "10.0.0.7": "10.0.0.7", "": ""} {
		if got := ShortHost(host); got != want {
			t.Errorf("%q: got %q, want %q", host, got, want)
		}
	}
}
