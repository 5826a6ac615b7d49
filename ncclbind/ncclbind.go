// Package ncclbind is the cgo core: it opens the CUDA driver and NCCL at run
// time, and runs timed batches and the check kernels on them.
package ncclbind

// #cgo CFLAGS: -O2 -Wall
// #cgo LDFLAGS: -ldl -Wl,--export-dynamic
// #include "core.h"
import "C"

import (
	"errors"
	"strings"
	"unsafe"

	"ncclbench/bench/backend"
)

// allocate returns n zeroed values in C's memory, where C may keep pointers to them.
func allocate[T any](n int) []T {
	var zero T
	return unsafe.Slice((*T)(C.calloc(C.size_t(n), C.size_t(unsafe.Sizeof(zero)))), n)
}

// open is dlopen.
func open(name string, global bool) (unsafe.Pointer, error) {
	cname := C.CString(name)
	defer C.free(unsafe.Pointer(cname))
	var failure [1024]C.char
	if handle := C.nb_open(cname, flag(global), &failure[0], C.size_t(len(failure))); handle != nil {
		return handle, nil
	}
	return nil, errors.New(C.GoString(&failure[0]))
}

func flag(set bool) C.int {
	if set {
		return 1
	}
	return 0
}

// A team is some neighbouring local ranks, as the C core takes them.
type team struct {
	c     *C.nb_team
	first int
}

// err turns the status of a call into the team's failure, if it had one.
func (t team) err(status C.int) error {
	if status == 0 {
		return nil
	}
	failure := &backend.Error{Text: strings.TrimSpace(C.GoString(&t.c.failure[0]))}
	for i := range int(t.c.count) {
		if t.c.culprit < 0 || int(t.c.culprit) == i {
			failure.Ranks = append(failure.Ranks, t.first+i)
		}
	}
	return failure
}
