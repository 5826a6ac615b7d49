package flags

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ncclbench/bench"
	"ncclbench/bench/comms"
	"ncclbench/bench/elem"
	"ncclbench/results/units"
)

// declareTopic adds a flag for each of the config's settings of one topic.
func declareTopic(cmd *cobra.Command, c *bench.Config, topic string) {
	declareSettings(cmd, c.Table(), func(s bench.Setting) bool { return s.Topic == topic })
}

// declareSettings adds a flag for each wanted setting of a table.
func declareSettings(cmd *cobra.Command, table bench.Table, wanted func(bench.Setting) bool) {
	for _, s := range table {
		if !wanted(s) {
			continue
		}
		// The switches of nccl-tests' sweeps take a number, and no others do.
		if on, isSwitch := s.Field.(*bool); isSwitch && (s.Letter == "" || s.OwnLetter) {
			cmd.Flags().BoolVarP(on, s.Name, s.Letter, *on, s.Help)
			continue
		}
		parse, words := parserOf(s)
		cmd.Flags().VarP(&value{text: defaultText(s), parse: parse}, s.Name, s.Letter, s.Help)
		Suggest(cmd, s.Name, words...)
	}
}

// defaultText writes a setting's default for the help, as a user would type it.
func defaultText(s bench.Setting) string {
	if bytes, ok := s.Field.(*int64); ok && s.Unit == bench.UnitBytes {
		return strings.NewReplacer(" ", "", "iB", "", "B", "").Replace(units.Bytes(*bytes))
	}
	if s.Default == nil {
		return ""
	}
	return s.Text()
}

// parserOf says how a setting is read, and which words the shell offers for it.
func parserOf(s bench.Setting) (parse func(string) error, words []string) {
	whole := Between(int(s.Least), int(s.Most))
	switch field := s.Field.(type) {
	case *bool:
		return into(field, onOff), nil
	case **int:
		return into(field, given(whole)), nil
	case *int:
		if s.Unit == bench.UnitRoot {
			return into(field, parseRoot), []string{"all"}
		}
		return into(field, whole), nil
	case *int64:
		if s.Unit == bench.UnitBytes {
			return into(field, units.ParseBytes), nil
		}
		return into(field, Between(s.Least, s.Most)), nil
	case *float64:
		if s.Unit == bench.UnitSeconds {
			return into(field, Duration), nil
		}
		if s.Unit == bench.UnitPercent {
			return into(field, PositivePercent), nil
		}
		return into(field, upTo(float64(s.Most))), nil
	case *[]int64:
		return into(field, listOf(units.ParseBytes)), nil
	case *[]elem.Type:
		return into(field, someOf("type", elem.Types(), elem.Lookup)), append(names(elem.Types()), "all")
	case *[]elem.Op:
		return into(field, someOf("reduction", elem.Ops(), lookupOp)), append(names(elem.Ops()), "all")
	case *bench.Load:
		return into(field, parseLoad), []string{bench.Gemm, bench.MemoryCopy}
	case *comms.Stride:
		return into(field, parseStride), []string{"factor-2", "step-1", "fixed"}
	case *bench.Injection:
		return into(field, parseInjection), nil
	case *bench.KernelPath:
		return into(field, parseKernelPath), nil
	case *[][]float64:
		return into(field, readMatrixFile), nil
	}
	panic(fmt.Sprintf("the setting %s is a %T, which has no parser", s.Name, s.Field))
}

// parseStride reads how comms goes from one number of ranks to the next.
// It takes a factor under 1 for its inverse, as nccl-tests does.
func parseStride(text string) (comms.Stride, error) {
	kind, figure, _ := strings.Cut(text, "-")
	n, err := upTo(1e9)(figure)
	switch {
	case text == "fixed":
		return comms.Stride{}, nil
	case err == nil && n >= 1e-9 && kind == "factor":
		return comms.Stride{Factor: max(n, 1/n)}, nil
	case err == nil && n > 0 && kind == "step":
		return comms.Stride{Step: n}, nil
	}
	return comms.Stride{}, errors.New("write it like factor-2, step-8 or fixed")
}

// fromEnv parses a variable, unless it is unset or empty.
func fromEnv(name string, parse func(string) error) error {
	text := os.Getenv(name)
	if text == "" {
		return nil
	}
	if err := parse(text); err != nil {
		return fmt.Errorf("%s=%s cannot be used: %w", name, text, err)
	}
	return nil
}

// readVariables reads the settings that come from the environment. Those of alltoallv matter only if it runs.
func readVariables(c *bench.Config) (err error) {
	alltoallv := slices.ContainsFunc(c.Collectives, func(c bench.Collective) bool { return c.Name == "alltoallv" })
	for _, s := range c.Table() {
		if strings.HasPrefix(s.Name, "NCCL_") && (alltoallv || !strings.Contains(s.Name, "ALLTOALLV")) {
			parse, _ := parserOf(s)
			err = errors.Join(err, fromEnv(s.Name, parse))
		}
	}
	return err
}

func lookupOp(name string) (elem.Op, bool) {
	i := slices.Index(names(elem.Ops()), name)
	return elem.Ops()[max(i, 0)], i >= 0
}

// parseRoot takes "all", or -1 as nccl-tests does, for every root in turn.
func parseRoot(text string) (int, error) {
	if text == "all" {
		return bench.EveryRoot, nil
	}
	return Between(bench.EveryRoot, math.MaxInt32)(text)
}

// parseInjection reads the value of --inject: KIND:RANK.
func parseInjection(text string) (i bench.Injection, err error) {
	kind, rank, _ := strings.Cut(text, ":")
	if i.Kind, err = OneOf("fault", bench.InjectionKinds()...)(kind); err != nil {
		return i, err
	}
	if i.Rank, err = parseIndex(rank); err != nil {
		return i, errors.New("give a kind and a rank, such as corrupt:1")
	}
	return i, nil
}

// parseKernelPath makes sure that the file of --kernel is there, before any GPU is touched.
func parseKernelPath(path string) (bench.KernelPath, error) {
	_, err := os.Stat(path)
	return bench.KernelPath(path), err
}

func readMatrixFile(path string) ([][]float64, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return bench.ReadMatrix(file)
}
