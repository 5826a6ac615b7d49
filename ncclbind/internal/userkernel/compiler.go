package userkernel

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ncclbench/results"
)

// mostLinesSaid bounds how much of nvcc's output a message quotes.
const mostLinesSaid = 20

// A compiler is nvcc, set up for one source file and one target.
//
// nvcc hands its arguments to a shell, and splits them at commas. So that a folder's name stays a name, nvcc sees the
// user's folders only through links in a scratch folder.
type compiler struct {
	nvcc  string
	flags []string
	// identity is all that decides what nvcc makes of a preprocessed text.
	identity []string
	// source is the absolute path of the user's file, and headers the folder of NCCL's.
	source, headers string
	scratch         string
}

// The names in the scratch folder: the links to the source's folder and to NCCL's headers, and nvcc's first input.
const (
	ownLink     = "own"
	headersLink = "nccl"
	wrapperName = "prelude.cu"
)

// newCompiler finds nvcc and the target's headers. The caller must close it.
func newCompiler(path string, target Target) (c *compiler, err error) {
	c = &compiler{flags: []string{"-std=c++17", fmt.Sprint("-arch=sm_", target.Arch)}}
	c.source, err = filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	c.headers, err = findHeaders(target.NCCL)
	if err != nil {
		return nil, err
	}
	c.nvcc, err = findNVCC()
	if err != nil {
		return nil, err
	}
	version, err := exec.Command(c.nvcc, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("the compiler %s does not run: %w", c.nvcc, err)
	}
	c.identity = slices.Concat([]string{c.nvcc, string(version), os.Getenv("NVCC_CCBIN")}, c.flags, userFlags())
	c.scratch, err = os.MkdirTemp("", "ncclbench-kernel-")
	if err != nil {
		return nil, fmt.Errorf("nvcc needs a temporary folder: %w\nset TMPDIR to one that can be written", err)
	}
	return c, nil
}

// close removes the scratch folder.
func (c *compiler) close() { _ = os.RemoveAll(c.scratch) }

// findNVCC takes the compiler of CUDA_HOME if that is set, and otherwise the first on the PATH or in the usual place.
func findNVCC() (string, error) {
	const usual = "/usr/local/cuda/bin/nvcc"
	candidates := []string{"nvcc", usual}
	where := "on the PATH or at " + usual
	if home := os.Getenv("CUDA_HOME"); home != "" {
		candidates = []string{filepath.Join(home, "bin", "nvcc")}
		where = "in " + filepath.Join(home, "bin") + ", where CUDA_HOME points"
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("a kernel's source needs the compiler nvcc, and there is none %s\n"+
		"set CUDA_HOME to a CUDA toolkit, or compile the kernel elsewhere and give --kernel the cubin", where)
}

var versionCode = regexp.MustCompile(`(?m)^#define\s+NCCL_VERSION_CODE\s+(\d+)`)

// findHeaders gives the folder of the headers that were installed with a library, and are of its version.
func findHeaders(nccl results.NCCL) (string, error) {
	// The library is in PREFIX/lib or, on Debian, in PREFIX/lib/x86_64-linux-gnu.
	prefix := filepath.Dir(filepath.Dir(nccl.Path))
	if filepath.Base(prefix) == "lib" {
		prefix = filepath.Dir(prefix)
	}
	folder := filepath.Join(prefix, "include")
	const advice = "install NCCL's development package of that version, " +
		"or choose with --nccl an NCCL that has its headers, as conda's and pip's do"
	header, err := os.ReadFile(filepath.Join(folder, "nccl.h"))
	if err == nil {
		_, err = os.Stat(filepath.Join(folder, "nccl_device.h"))
	}
	version := nccl.Version
	if found := versionCode.FindSubmatch(header); found != nil {
		code, _ := strconv.Atoi(string(found[1]))
		version = results.VersionFromCode(code)
	}
	switch {
	case version != nccl.Version:
		return "", fmt.Errorf("a kernel's source needs the headers of NCCL %v, which is loaded from %s, "+
			"and those in %s are of %v\n%s", nccl.Version, nccl.Path, folder, version, advice)
	case err != nil:
		return "", fmt.Errorf("a kernel's source needs the headers of NCCL %v, which is loaded from %s: %w\n%s",
			nccl.Version, nccl.Path, err, advice)
	}
	return folder, nil
}

// preprocess gives the prelude and the source with all that they include. Its line markers have the real paths.
func (c *compiler) preprocess(source []byte) ([]byte, error) {
	own := filepath.Join(c.scratch, ownLink)
	headers := filepath.Join(c.scratch, headersLink)
	wrapper := filepath.Join(c.scratch, wrapperName)
	err := errors.Join(
		os.Symlink(filepath.Dir(c.source), own),
		os.Symlink(c.headers, headers),
		os.WriteFile(wrapper, fmt.Appendf(nil, "%s#line 1 \"%s\"\n%s\n", prelude, escaped(c.source), source), 0o600),
	)
	if err != nil {
		return nil, err
	}
	text, err := c.run("-E", "-I", headers, "-Xcompiler", "-iquote,"+own, wrapper)
	return []byte(c.withRealPaths(string(text), escaped)), err
}

// compile turns a preprocessed text into a cubin. The name tells its files from those of other texts.
func (c *compiler) compile(name string, text []byte) ([]byte, error) {
	input := filepath.Join(c.scratch, name+".cup")
	output := filepath.Join(c.scratch, name+".cubin")
	if err := os.WriteFile(input, text, 0o600); err != nil {
		return nil, err
	}
	if _, err := c.run("-cubin", "-o", output, input); err != nil {
		return nil, err
	}
	return os.ReadFile(output)
}

// run gives nvcc's standard output. If nvcc exits with a failure, the error is a compileError.
func (c *compiler) run(args ...string) ([]byte, error) {
	cmd := exec.Command(c.nvcc, slices.Concat(c.flags, args)...)
	// nvcc's own temporary files then go with the scratch folder.
	cmd.Env = append(os.Environ(), "TMPDIR="+c.scratch)
	var said bytes.Buffer
	cmd.Stderr = &said
	output, err := cmd.Output()
	if exit, exited := errors.AsType[*exec.ExitError](err); !exited || !exit.Exited() {
		if err != nil {
			return nil, fmt.Errorf("the compiler %s did not finish: %w", c.nvcc, err)
		}
		return output, nil
	}
	text := c.withRealPaths(cmp.Or(said.String(), err.Error()), func(path string) string { return path })
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
	// The count of errors names a scratch file.
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, " in the compilation of ") })
	// Warnings may come before the first error.
	first := slices.Index(lines, firstError(compileError(text)))
	lines = lines[max(first, 0):]
	if len(lines) > mostLinesSaid {
		lines = append(lines[:mostLinesSaid], fmt.Sprintf("and %d more lines from nvcc", len(lines)-mostLinesSaid))
	}
	return nil, compileError(strings.Join(lines, "\n"))
}

// withRealPaths takes the scratch folder, whose name differs each time, out of nvcc's output. spell writes a path as
// that output does.
func (c *compiler) withRealPaths(text string, spell func(string) string) string {
	return strings.NewReplacer(
		spell(filepath.Join(c.scratch, ownLink)), spell(filepath.Dir(c.source)),
		spell(filepath.Join(c.scratch, headersLink)), spell(c.headers),
		spell(c.scratch), "ncclbench",
	).Replace(text)
}

// escaped writes a path as it stands between the quotes of a line marker.
func escaped(path string) string {
	return strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(path)
}
