package run

import "runtime/debug"

// Version is ncclbench's.
const Version = "1.2.0"

// commit is set by the Makefile at link time.
var commit string

// Commit is the commit of ncclbench that this program was built from, as far as is known.
func Commit() string {
	if commit != "" {
		return commit
	}
	// In another module's program, the revision is that module's.
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Path == "ncclbench" {
		for _, s := range info.Settings {
			if s.Key == "vcs.revision" {
				return s.Value[:min(12, len(s.Value))]
			}
		}
	}
	return "unknown"
}
