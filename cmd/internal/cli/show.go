package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/pflag"

	"ncclbench/results/export"
)

func showCommand() command {
	return command{
		name:    "show",
		args:    "FILE...",
		summary: "Print saved results or nccl-tests logs, in any format",
		examples: []string{
			"ncclbench show results.jsonl",
			"ncclbench show slurm-1234.out.gz --format csv > results.csv",
			"kubectl logs nccl-test | ncclbench show - --format junit",
		},
		declare: func(fs *pflag.FlagSet) action {
			formats := export.Formats()
			format := fs.String("format", formats[0], "the `FORMAT`: "+strings.Join(formats, ", "))
			suggest(fs, "format", formats...)
			imports := declareImportFlags(fs)
			return func(c console, args []string) error {
				out, err := export.New(c.stdout, *format)
				if err != nil {
					return usagef("%w%s\nthe formats are %s", err, didYouMean(*format, formats), strings.Join(formats, ", "))
				}
				if len(args) == 0 {
					return usagef("show needs a file or a folder, or - for standard input")
				}
				err = imports.stream(c, args, out, func(src source) { out.Source = src.String() })
				// What was read before an error still makes a whole document.
				return cmp.Or(err, out.Close())
			}
		},
	}
}
