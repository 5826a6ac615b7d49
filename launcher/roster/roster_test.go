package roster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ncclbench/results"
)

// job is four like processes on two hosts, with the last one changed.
func job(change func(*Entry)) []Entry {
	var all []Entry
	for p := range 4 {
		all = append(all, Entry{
			Ranks: []results.Rank{{Rank: p, Host: fmt.Sprint("node", p/2), UUID: fmt.Sprint("GPU-", p), BusID: "0000:05:00"}},
			Build: "1.0.0", NCCL: results.NCCL{Path: "/a", Version: 22803},
			Flags: map[string]string{"-n": "20"}, Env: map[string]string{"NCCL_ALGO": "Ring", "NCCL_HOSTID": fmt.Sprint(p)},
		})
	}
	change(&all[3])
	return all
}

func TestDisagreementsListTheSidesByHost(t *testing.T) {
	const others = ": ranks 0-1 on node0; rank 2 on node1\n"
	for want, change := range map[string]func(*Entry){
		"ncclbench 1.0.0" + others + "ncclbench 1.1.0: rank 3 on node1":   func(e *Entry) { e.Build = "1.1.0" },
		"NCCL 2.28.3 (/a)" + others + "NCCL 2.30.7 (/b): rank 3 on node1": func(e *Entry) { e.NCCL = results.NCCL{Path: "/b", Version: 23007} },
		"-n 20" + others + "-n 5: rank 3 on node1":                        func(e *Entry) { e.Flags["-n"] = "5" },
	} {
		if err := Agree(job(change)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := Agree(job(func(e *Entry) { e.NCCL.Path = "/elsewhere" })); err != nil {
		t.Errorf("one version at two paths is refused: %v", err)
	}
}

func TestUnevenSettings(t *testing.T) {
	if got := UnevenSettings(job(func(*Entry) {})); got != "" {
		t.Errorf("NCCL_HOSTID alone gives %q", got)
	}
	if got := UnevenSettings(job(func(e *Entry) { e.Env = nil })); !strings.Contains(got, "NCCL_ALGO unset: rank 3 on node1") || !strings.Contains(got, "-x") {
		t.Errorf("got %q", got)
	}
}

func TestAHostsOwnSettingsMustOnlyBeSetEverywhere(t *testing.T) {
	all := job(func(*Entry) {})
	for i := range all {
		all[i].Env = map[string]string{"NCCL_SOCKET_IFNAME": "eth" + strings.Repeat("0", i)}
	}
	if got := UnevenSettings(all); got != "" {
		t.Errorf("other values give %q", got)
	}
	all[3].Env = nil
	if got := UnevenSettings(all); !strings.Contains(got, "NCCL_SOCKET_IFNAME unset: rank 3") {
		t.Errorf("a missing value gives %q", got)
	}
}

func TestSharing(t *testing.T) {
	var ranks []results.Rank
	for _, e := range job(func(e *Entry) { e.Ranks[0].UUID = "GPU-2" }) {
		ranks = append(ranks, e.Ranks...)
	}
	if got, want := Sharing(ranks), []string{"GPU-2 [0000:05:00]: ranks 2-3 on node1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDevices(t *testing.T) {
	for _, c := range []struct {
		request Request
		visible int
		want    string
	}{
		{Request{Ranks: 2, LocalIndex: 1, LocalSize: 2, First: -1}, 8, "[2 3]"},
		{Request{Ranks: 2, LocalIndex: 1, LocalSize: 2, First: 5}, 8, "[5 6]"},
		{Request{Ranks: 1, LocalIndex: 2, LocalSize: 3, First: -1, Listed: []int{0, 2, 5}}, 8, "[5]"},
		{Request{Ranks: 3, LocalSize: 1, First: -1, Listed: []int{4, 6}, Share: true}, 8, "[4 6 4]"},
		{Request{Ranks: 2, LocalIndex: 1, LocalSize: 2, First: -1, Share: true}, 1, "[0 0]"},
		{Request{Ranks: 1, LocalIndex: 7, LocalSize: 8, First: -1, MayBeBound: true}, 1, "[0]"},
		{Request{Ranks: 1, LocalIndex: 2, LocalSize: 3, First: -1, MayBeBound: true}, 2, "3 ranks need a GPU each, and this host shows 2 GPUs"},
		{Request{Ranks: 1, LocalSize: 1, First: 2}, 2, "there is no GPU 2"},
		{Request{Ranks: 1, LocalSize: 2, First: -1, Listed: []int{0, 1, 2}}, 8, "--gpus lists 3 GPUs for 2 ranks"},
	} {
		if got := fmt.Sprint(c.request.Devices(c.visible)); !strings.Contains(got, c.want) {
			t.Errorf("%+v of %d: got %s, want %s", c.request, c.visible, got, c.want)
		}
	}
}

func TestSplit(t *testing.T) {
	for given, want := range map[[2]string]string{
		{"", ""}: "[0 0 0 0]", {"MOD 2", ""}: "[0 1 0 1]", {"/2", ""}: "[0 0 1 1]", {"and 0b10", ""}: "[0 0 2 2]",
		{"| 0x1", ""}: "[1 1 3 3]", {"", "a"}: "[0 0 2 2]", {"", "0x1"}: "[0 1 0 1]",
	} {
		if s, err := ParseSplit(given[0], given[1]); err != nil || fmt.Sprint(s.Groups(4)) != want {
			t.Errorf("%q: got %v, %v; want %s", given, s.Groups(4), err, want)
		}
	}
	for _, given := range [][2]string{{"MOD 0", ""}, {"XOR 1", ""}, {"MOD", ""}, {"", "zz"}, {"MOD 2", "1"}} {
		if _, err := ParseSplit(given[0], given[1]); err == nil {
			t.Errorf("%q is accepted", given)
		}
	}
}
