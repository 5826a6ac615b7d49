package ncclbind

import (
	"runtime"
	"testing"
)

func TestAFaultInGoIsStillAPanicOnceALibraryIsLoaded(t *testing.T) {
	if err := TryLoading("libm.so.6"); err != nil {
		t.Fatal(err)
	}
	defer func() {
		if _, isFault := recover().(runtime.Error); !isFault {
			t.Error("reading through a nil pointer did not panic")
		}
	}()
	pointers := make([]*int, 1)
	t.Log(*pointers[0])
}
