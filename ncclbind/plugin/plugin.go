// Package plugin finds or compiles the C libraries that other programs' NCCL loads. Each has a package under this one.
package plugin

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A Plugin is one of the libraries.
type Plugin struct {
	// File is the library's name.
	File string
	// Source holds its C files, in the folder src.
	Source fs.FS
	// LinkFlags are those that the Makefile gives for this library alone.
	LinkFlags []string
}

// Installed returns the path of the library that was built or installed with this program, or "" if there is none.
func (p Plugin) Installed() string {
	self, err := os.Executable()
	if err != nil {
		return ""
	}
	for _, folder := range []string{".", "../lib/ncclbench"} {
		path := filepath.Join(filepath.Dir(self), folder, p.File)
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// Contents returns the installed library. If there is none, as under "go run", it compiles one.
func (p Plugin) Contents() ([]byte, error) {
	if path := p.Installed(); path != "" {
		return os.ReadFile(path)
	}
	library, err := p.compile()
	if err != nil {
		self, _ := os.Executable() // only for the message
		return nil, fmt.Errorf("%s is not beside %s, and could not be compiled: %w\n"+
			"install a C compiler, or copy the plugin from build/ with the program", p.File, self, err)
	}
	return library, nil
}

func (p Plugin) compile() ([]byte, error) {
	scratch, err := os.MkdirTemp("", "ncclbench-plugin-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	if err := os.CopyFS(scratch, p.Source); err != nil {
		return nil, err
	}
	sources, _ := fs.Glob(p.Source, "src/*.c") // the pattern is well formed
	words := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc"))
	words = slices.Concat(words, []string{"-shared", "-fPIC", "-O2", "-o", p.File}, sources, p.LinkFlags)
	compiler := exec.Command(words[0], words[1:]...)
	// With relative paths, the same source and compiler give the same bytes.
	compiler.Dir = scratch
	if output, err := compiler.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w%s", err, strings.TrimRight("\n"+string(output), "\n"))
	}
	return os.ReadFile(filepath.Join(scratch, p.File))
}
