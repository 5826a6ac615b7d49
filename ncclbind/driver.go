package ncclbind

// #include "core.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"ncclbench/bench/backend"
)

// A CUDAVersion is numbered as CUDA does it: 12040 is 12.4.
type CUDAVersion int

func (v CUDAVersion) major() int { return int(v) / 1000 }

func (v CUDAVersion) String() string { return fmt.Sprintf("%d.%d", v.major(), v%1000/10) }

// A Driver is the CUDA driver, started.
type Driver struct {
	// CUDA is the newest CUDA that it supports.
	CUDA CUDAVersion
	// Devices are the GPUs that this process can see; there is at least one.
	Devices []backend.Device

	api *C.nb_cuda
	// archs holds each device's compute capability: 90 for an H100.
	archs []int
}

// OpenDriver loads and starts the CUDA driver. It creates no context.
func OpenDriver() (*Driver, error) { return openDriver("libcuda.so.1") }

func openDriver(name string) (*Driver, error) {
	handle, err := dlopen(name, globalSymbols)
	if err != nil {
		return nil, fmt.Errorf("no NVIDIA driver was found: %w\n"+
			"check that nvidia-smi works here; in Docker, start the container with --gpus all\n"+
			"to try ncclbench without a GPU, add --backend host", err)
	}
	d := &Driver{api: allocateOne[C.nb_cuda]()}
	if missing := C.nb_bind_cuda(handle, d.api); missing != nil {
		return nil, fmt.Errorf("the NVIDIA driver's %s has no %s\n"+
			"it is too old: install a driver for CUDA 10 or later", name, C.GoString(missing))
	}
	// A team with no ranks serves to carry the C core's failures.
	t := team{c: &C.nb_team{cuda: d.api}}
	var version, count C.int
	err = t.err(C.nb_start_driver(t.c, &version, &count))
	if err == nil && count == 0 {
		err = errors.New("no CUDA-capable device is detected")
	}
	if err != nil {
		return nil, fmt.Errorf("the NVIDIA driver did not start: %w\n%s", err, startAdvice())
	}
	d.CUDA = CUDAVersion(version)
	for index := range int(count) {
		var info C.nb_device
		if err := t.err(C.nb_describe(t.c, C.int(index), &info)); err != nil {
			return nil, fmt.Errorf("GPU %d does not answer: %w", index, err)
		}
		d.archs = append(d.archs, int(10*info.major+info.minor))
		d.Devices = append(d.Devices, deviceOf(index, &info))
	}
	return d, nil
}

// startAdvice says what to check when the driver does not start or shows no GPU.
func startAdvice() string {
	const advice = `check that nvidia-smi lists the GPUs; "ncclbench doctor" looks further`
	if visible, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set {
		return fmt.Sprintf("CUDA_VISIBLE_DEVICES is %q; %s", visible, advice)
	}
	return advice
}

// deviceOf describes a GPU, with its UUID spelled as nvidia-smi spells it.
func deviceOf(index int, info *C.nb_device) backend.Device {
	id := C.GoBytes(unsafe.Pointer(&info.uuid[0]), C.int(len(info.uuid)))
	return backend.Device{
		Index:      index,
		Name:       C.GoString(&info.name[0]),
		BusID:      fmt.Sprintf("%04x:%02x:%02x", info.domain, info.bus, info.slot),
		UUID:       fmt.Sprintf("GPU-%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]),
		HostMemory: info.integrated != 0,
	}
}
