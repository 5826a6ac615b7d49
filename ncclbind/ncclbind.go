// Package ncclbind is the backend that runs on NCCL. It opens the CUDA driver and NCCL at run time, so building it
// needs neither.
//
// OpenDriver starts the driver, Load finds NCCL, and Open puts the two together as GPUs, which is a backend.Backend.
// The Go files turn the backend's requests into plain C structs, and the C files make the CUDA and NCCL calls. A whole
// timed batch is one call into C, since a call from Go for each operation would show in the times. core.h lists what
// the C core offers, and api.h declares the parts of CUDA, NCCL and cuBLAS that the core uses.
package ncclbind

// #cgo CFLAGS: -O2 -Wall
// #cgo LDFLAGS: -ldl -Wl,--export-dynamic
// #include "core.h"
import "C"

import (
	"errors"
	"unsafe"
)

// allocate returns n zeroed values in C's memory, where C may keep pointers to them.
func allocate[T any](n int) []T {
	var zero T
	return unsafe.Slice((*T)(C.calloc(C.size_t(n), C.size_t(unsafe.Sizeof(zero)))), n)
}

// allocateOne returns one zeroed value in C's memory.
func allocateOne[T any]() *T { return &allocate[T](1)[0] }

// A scope says whether a library's symbols serve the libraries that are loaded after it.
type scope bool

const (
	localSymbols  scope = false
	globalSymbols scope = true
)

// dlopen loads a library, given its path or a name for the loader to find. No library is ever unloaded.
func dlopen(name string, symbols scope) (unsafe.Pointer, error) {
	C.nb_report_crashes()
	cname := C.CString(name)
	defer C.free(unsafe.Pointer(cname))
	var failure [1024]C.char
	handle := C.nb_open(cname, cBool(symbols == globalSymbols), &failure[0], C.size_t(len(failure)))
	if handle == nil {
		return nil, errors.New(C.GoString(&failure[0]))
	}
	return handle, nil
}

// TryLoading loads any library into this process, and says why if it cannot.
func TryLoading(path string) error {
	_, err := dlopen(path, localSymbols)
	return err
}

func cBool(set bool) C.int {
	if set {
		return 1
	}
	return 0
}
