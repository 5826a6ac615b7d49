package userkernel

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// prelude comes before the user's source, which therefore needs no includes of its own.
const prelude = `#include <stdint.h>
#include <type_traits>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <nccl_device.h>
__device__ ncclDevCommRequirements ` + defaultRequirements + ` = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
`

// wrongSignature is the text of the assertion in instantiation.
const wrongSignature = "not the seven arguments"

// instantiation follows the preprocessed source. Its %s is the kernel, or an instance of the template.
const instantiation = `
# 1 "ncclbench's use of the kernel"
auto ncclbenchKernel = &%s;
static_assert(std::is_same<decltype(ncclbenchKernel), void (*)` + signature + `>::value, "` + wrongSignature + `");
`

// A compileError is what nvcc said of source that it could not compile.
type compileError string

func (e compileError) Error() string { return string(e) }

// A build is the compiling of one source file.
type build struct {
	*compiler
	cache  *cache
	target Target
	// preprocessed is the source with all that it includes, and kernel the one kernel in it.
	preprocessed []byte
	kernel       declaration
	// requirements names the variable that has them.
	requirements string
}

// compileSource makes a kernel of a file's content.
func compileSource(path string, content []byte, target Target) (*Kernel, error) {
	source, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil || bytes.IndexByte(source, 0) >= 0 {
		return nil, unusablef("it is neither text nor a cubin\n" + `give CUDA source, or what "nvcc -cubin" makes of it`)
	}
	b := &build{target: target}
	b.compiler, err = newCompiler(path, target)
	if err != nil {
		return nil, err
	}
	defer b.close()
	b.preprocessed, err = b.preprocess(source)
	if failure, failed := errors.AsType[compileError](err); failed {
		return nil, unusablef("it does not compile\n%s", failure)
	}
	if err != nil {
		return nil, err
	}
	ownText, ownHeaders := ownPart(b.preprocessed, b.headers, userSystemFolders())
	b.kernel, err = soleKernel(ownText)
	if err != nil {
		return nil, err
	}
	b.requirements = defaultRequirements
	if slices.Contains(token.FindAllString(ownText, -1), ownRequirements) {
		b.requirements = ownRequirements
	}
	digest, err := digestOf(content, ownHeaders)
	if err != nil {
		return nil, err
	}
	b.cache = openCache()
	defer b.cache.close()
	return b.compileTypes(digest)
}

// digestOf covers all that the user has a say in: the file, its own headers, and the flags for nvcc in the environment.
// It is the same on hosts with different paths or toolkits. For a lone file it is what sha256sum prints.
func digestOf(content []byte, headers []string) (string, error) {
	digest := sha256.New()
	digest.Write(content)
	for _, path := range headers {
		header, err := readFile(path)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(digest, "\x00%s", header)
	}
	for _, flags := range userFlags() {
		fmt.Fprintf(digest, "\x00%s", flags)
	}
	return fmt.Sprintf("%x", digest.Sum(nil)), nil
}

// compileTypes compiles the kernel for the target's types. A type for which a template does not compile is unfit,
// unless it compiles for none.
func (b *build) compileTypes(digest string) (*Kernel, error) {
	k := newKernel(digest)
	cubins, errs := b.compileSideBySide()
	var firstFailure compileError
	for i, typ := range b.target.Types {
		failure, failed := errors.AsType[compileError](errs[i])
		switch {
		case failed && strings.Contains(string(failure), `failed with "`+wrongSignature):
			return nil, errSignature(b.kernel.name)
		case failed:
			k.Unfit[typ] = "the kernel does not compile for it: " + firstError(failure)
			if firstFailure == "" {
				firstFailure = failure
			}
		case errs[i] != nil:
			return nil, errs[i]
		default:
			k.add(typ, cubins[i])
		}
	}
	if len(k.Entries) == 0 && firstFailure != "" {
		return nil, unusablef("it does not compile\n%s", firstFailure)
	}
	k.Warning = b.cache.warning()
	return k, nil
}

// compileSideBySide gives a cubin or an error for each of the target's types, with a core for each compiler.
func (b *build) compileSideBySide() ([]*cubin, []error) {
	cubins := make([]*cubin, len(b.target.Types))
	errs := make([]error, len(b.target.Types))
	plain := sync.OnceValues(func() (*cubin, error) { return b.cubinOf(b.kernel.name) })
	cores := make(chan struct{}, runtime.GOMAXPROCS(0))
	var compiling sync.WaitGroup
	for i, typ := range b.target.Types {
		compiling.Go(func() {
			cores <- struct{}{}
			defer func() { <-cores }()
			if b.kernel.isTemplate {
				cubins[i], errs[i] = b.cubinOf(b.kernel.name + "<" + cTypes[typ].source + ">")
			} else {
				cubins[i], errs[i] = plain()
			}
		})
	}
	compiling.Wait()
	return cubins, errs
}

// cubinOf takes the cubin of one function from the cache, or compiles it. nvcc is given the very text that the key was
// made of, so a file that is saved meanwhile cannot put a wrong cubin into the cache.
func (b *build) cubinOf(function string) (*cubin, error) {
	text := fmt.Appendf(bytes.Clone(b.preprocessed), instantiation, function)
	key := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %x", b.identity, sha256.Sum256(text))))
	if image := b.cache.get(key); image != nil {
		return readCubin(image, b.target, b.requirements)
	}
	image, err := b.compile(key, text)
	if err != nil {
		return nil, err
	}
	b.cache.put(key, image)
	return readCubin(image, b.target, b.requirements)
}

// firstError picks the line of nvcc's output that names the first error.
func firstError(said compileError) string {
	lines := strings.Split(string(said), "\n")
	for _, line := range lines {
		if strings.Contains(line, "error") {
			return line
		}
	}
	return lines[0]
}
