// Package tuner provides the tuner plugin that applies the rules of "ncclbench tune" in any program.
//
// The plugin is src/plugin.c, a C library that NCCL loads. This package finds or compiles the library, and checks a
// file of rules with the plugin's own parser.
package tuner

import (
	"embed"

	"ncclbench/ncclbind/plugin"
)

const (
	// File is the library's name.
	File = "libnccl-tuner-ncclbench.so"
	// Name is what NCCL's log calls it.
	Name = "ncclbench"
	// End is the line of a file of rules at which the plugin stops reading.
	End = "# end of ncclbench's rules"
	// Since is the first NCCL that can load it, as a results.Version.
	Since = 22200
)

//go:embed src
var source embed.FS

// Library returns the contents of the plugin that was built or installed with this program, or else compiles it.
func Library() ([]byte, error) {
	return plugin.Plugin{File: File, Source: source}.Contents()
}
