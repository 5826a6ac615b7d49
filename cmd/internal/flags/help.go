package flags

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const helpWidth = 100

// bareSwitch stands in for a boolean flag in the help, where pflag would add "[=true|false]".
type bareSwitch struct{ pflag.Value }

func (bareSwitch) String() string { return "" }
func (bareSwitch) Type() string   { return "" }

// Help lists a command's flags under their groups' headings.
func Help(cmd *cobra.Command) string {
	var headings []string
	groups := map[string]*pflag.FlagSet{}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden || f.Name == "help" {
			return
		}
		heading := "Flags"
		if named := f.Annotations[groupAnnotation]; named != nil {
			heading = named[0]
		}
		if groups[heading] == nil {
			headings = append(headings, heading)
			groups[heading] = pflag.NewFlagSet(heading, pflag.ContinueOnError)
			groups[heading].SortFlags = false
		}
		shown := *f
		if f.Value.Type() == "bool" {
			shown.Value, shown.NoOptDefVal, shown.DefValue = bareSwitch{}, "", ""
		}
		groups[heading].AddFlag(&shown)
	})
	var text strings.Builder
	for _, heading := range headings {
		fmt.Fprintf(&text, "\n%s:\n%s", heading, groups[heading].FlagUsagesWrapped(helpWidth))
	}
	return text.String()
}
