package units

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// numbered splits a name into a prefix and the digits that end it, if any.
var numbered = regexp.MustCompile(`^(.*?)(\d{0,9})$`)

// podSeparator is in no name of a node or a pod.
const podSeparator = "/"

// PodHost names a host that is one of several pods on a node: "gpu07/train-3".
func PodHost(node, pod string) string { return node + podSeparator + pod }

// NodeOf gives the machine of a host. It is the host itself, unless PodHost has named that.
func NodeOf(host string) string {
	node, _, _ := strings.Cut(host, podSeparator)
	return node
}

// ShortHost is a host's name without its domain, as NCCL and Slurm give it. An address stays whole.
func ShortHost(host string) string {
	short, _, isDotted := strings.Cut(host, ".")
	if !isDotted {
		return host // NCCL's names are so, on every line of a log
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return host
	}
	return short
}

// FoldHosts sorts hosts, and writes them as Slurm does: "gpu5,node[01-03,07]".
func FoldHosts(hosts []string) string {
	type name struct{ prefix, digits string }
	var names []name
	for _, host := range hosts {
		// Slurm knows its nodes by their short names.
		node := NodeOf(host)
		host = ShortHost(node) + strings.TrimPrefix(host, node)
		if found := numbered.FindStringSubmatch(host); found != nil {
			names = append(names, name{found[1], found[2]})
		}
	}
	slices.SortFunc(names, func(a, b name) int {
		return cmp.Or(strings.Compare(a.prefix, b.prefix), len(a.digits)-len(b.digits), strings.Compare(a.digits, b.digits))
	})
	names = slices.Compact(names)

	var list []string
	for len(names) > 0 {
		var numbers []string
		for _, n := range names {
			if n.prefix != names[0].prefix || len(numbers) > 0 && numbers[0] == "" {
				break
			}
			numbers = append(numbers, n.digits)
		}
		if len(numbers) == 1 {
			list = append(list, names[0].prefix+numbers[0])
		} else {
			list = append(list, names[0].prefix+"["+foldNumbers(numbers)+"]")
		}
		names = names[len(numbers):]
	}
	return strings.Join(list, ",")
}

// foldNumbers writes sorted numbers as "01-03,07". It folds only numbers of one width, since Slurm pads a range to the
// width of its start.
func foldNumbers(numbers []string) string {
	follows := func(a, b string) bool {
		x, _ := strconv.Atoi(a) // they are up to nine digits
		y, _ := strconv.Atoi(b)
		return len(a) == len(b) && y == x+1
	}
	var parts []string
	for i := 0; i < len(numbers); i++ {
		part := numbers[i]
		for i+1 < len(numbers) && follows(numbers[i], numbers[i+1]) {
			i++
		}
		if part != numbers[i] {
			part += "-" + numbers[i]
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ",")
}
