package flags

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// AllowAbbreviations accepts any unique start of one of nccl-tests' long names, as getopt does.
// It follows the declaration of all of a command's flags.
func AllowAbbreviations(cmd *cobra.Command) {
	var all, ofNCCLTests []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		all = append(all, f.Name)
		// ncclbench's own flags have no letter.
		if f.Shorthand != "" {
			ofNCCLTests = append(ofNCCLTests, f.Name)
		}
	})
	cmd.Flags().SetNormalizeFunc(func(_ *pflag.FlagSet, typed string) pflag.NormalizedName {
		var matches []string
		for _, name := range ofNCCLTests {
			if strings.HasPrefix(name, typed) {
				matches = append(matches, name)
			}
		}
		if len(matches) == 1 && !slices.Contains(all, typed) {
			return pflag.NormalizedName(matches[0])
		}
		return pflag.NormalizedName(typed)
	})
}
