package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// A value is a flag that parse reads and checks. It remembers its text, so that
// it can be passed on to a worker as it was given.
type value struct {
	text  string
	parse func(string) error
}

func (v *value) String() string { return v.text }
func (v *value) Type() string   { return "N" }

func (v *value) Set(text string) error {
	v.text = text
	return v.parse(text)
}

// define adds a flag that parse reads into *to. An empty initial leaves *to alone.
func define[T any](fs *pflag.FlagSet, to *T, parse func(string) (T, error), name, short, initial, usage string) {
	v := &value{parse: func(text string) (err error) {
		*to, err = parse(text)
		return err
	}}
	if initial != "" {
		if err := v.Set(initial); err != nil {
			panic(err)
		}
	}
	fs.VarP(v, name, short, usage)
}

// suggest has the shell offer choices for a flag.
func suggest(fs *pflag.FlagSet, name string, choices ...string) {
	_ = fs.SetAnnotation(name, choicesAnnotation, choices) // fails only for an unknown flag
}

// between parses a whole number, in decimal or with a prefix such as 0x.
func between[T int | int64](least, most T) func(string) (T, error) {
	return func(text string) (T, error) {
		n, err := strconv.ParseInt(text, 0, 64)
		if err != nil || T(n) < least || T(n) > most {
			return 0, fmt.Errorf("give a whole number from %d to %d", least, most)
		}
		return T(n), nil
	}
}

// onOff parses one of nccl-tests' switches.
func onOff(text string) (bool, error) {
	n, err := between(0, 1)(text)
	return n == 1, err
}

// given parses a flag for which not being given differs from every value.
func given[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(text string) (*T, error) {
		v, err := parse(text)
		return &v, err
	}
}

func listOf[T any](parse func(string) (T, error)) func(string) ([]T, error) {
	return func(text string) (list []T, err error) {
		for item := range strings.SplitSeq(text, ",") {
			v, err := parse(strings.TrimSpace(item))
			if err != nil {
				return nil, err
			}
			list = append(list, v)
		}
		return list, nil
	}
}

func hasRepeats[T cmp.Ordered](list []T) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(list)))) < len(list)
}

// oneOf parses a word, naming what kind of thing it should be when it is not.
func oneOf(kind string, words ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if !slices.Contains(words, text) {
			return "", fmt.Errorf("unknown %s %q%s\nthe choices are %s", kind, text, didYouMean(text, words), strings.Join(words, ", "))
		}
		return text, nil
	}
}

func names[T fmt.Stringer](items []T) []string {
	var list []string
	for _, item := range items {
		list = append(list, item.String())
	}
	return list
}

// someOf parses "all", or a list of the items' names.
func someOf[T fmt.Stringer](kind string, items []T) func(string) ([]T, error) {
	return func(text string) ([]T, error) {
		if text == "all" {
			return items, nil
		}
		return listOf(func(word string) (item T, err error) {
			if _, err = oneOf(kind, names(items)...)(word); err == nil {
				item = items[slices.Index(names(items), word)]
			}
			return item, err
		})(text)
	}
}

var sizeForm = regexp.MustCompile(`^(?:(0x[0-9a-f]+)|((?:\d+\.?\d*|\.\d+)(?:e\+?\d+)?)) ?(?:([kmgt])(?:i?b)?|b)?$`)

// parseSize reads bytes, with an optional K, M, G or T for a power of 1024.
func parseSize(text string) (int64, error) {
	m := sizeForm.FindStringSubmatch(strings.ToLower(text))
	if m == nil {
		return 0, errors.New("give a size in bytes, such as 8, 64K, 1.5G or 1MiB")
	}
	if m[1] != "" {
		m[2] = m[1] + "p0"
	}
	// The form is right, so the only error is a range error, which gives infinity.
	bytes, _ := strconv.ParseFloat(m[2], 64)
	if m[3] != "" {
		bytes = math.Ldexp(bytes, 10*(1+strings.Index("kmgt", m[3])))
	}
	if bytes >= 1<<63 {
		return 0, errors.New("the size overflows 64 bits; give one that a GPU could hold")
	}
	return int64(bytes), nil
}

// upTo parses a number from 0 to most.
func upTo(most float64) func(string) (float64, error) {
	return func(text string) (float64, error) {
		x, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
		if err != nil || !(x >= 0 && x <= most) {
			return 0, fmt.Errorf("give a number from 0 to %g", most)
		}
		return x, nil
	}
}
