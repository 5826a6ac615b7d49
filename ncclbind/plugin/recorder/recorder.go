// Package recorder provides the profiler plugin that "ncclbench record" has any program's NCCL load.
//
// The plugin is the C library in src. Package results/trace/recording reads the files that it writes.
package recorder

import (
	"embed"

	"ncclbench/ncclbind/plugin"
)

// File is the library's name.
const File = "libnccl-profiler-ncclbench.so"

//go:embed src
var source embed.FS

// Plugin finds or compiles the library. NCCL closes it with the last communicator, while its thread goes on, so it is
// linked never to be unloaded.
var Plugin = plugin.Plugin{File: File, Source: source, LinkFlags: []string{"-pthread", "-ldl", "-Wl,-z,nodelete"}}
