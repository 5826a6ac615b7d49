package doctor

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ncclbench/results"
	"ncclbench/results/units"
)

// banner matches the string that NCCL prints as its version, such as "NCCL version 2.27.7+cuda12.4".
var banner = regexp.MustCompile(`NCCL version (\d+)\.(\d+)\.(\d+)[^\s\x00]*\+cuda(\d+)\.(\d+)`)

// inspect fills in what the library's file says of it, without loading it. With kernels, that includes the GPUs that
// it was compiled for. It reads only the file's constants, a thousandth of the whole. It returns them if they are
// NCCL's, because they name every setting that this build reads.
func (lib *Library) inspect(kernels bool) (constants []byte) {
	file, err := elf.Open(lib.Path)
	if err != nil {
		return nil
	}
	defer file.Close()
	if fatbin := file.Section(".nv_fatbin"); kernels && fatbin != nil && fatbin.ReaderAt != nil {
		lib.Binaries, lib.PTX = architectures(fatbin)
	}
	const maxConstants = 32 << 20
	rodata := file.Section(".rodata")
	if rodata == nil || rodata.Size > maxConstants {
		return nil
	}
	constants, _ = rodata.Data()
	match := banner.FindSubmatch(constants)
	if match == nil {
		return nil
	}
	number := func(group int) int {
		n, _ := strconv.Atoi(string(match[group]))
		return n
	}
	if lib.Version == 0 {
		lib.Version = results.Version(number(1)*10000 + number(2)*100 + number(3))
	}
	lib.CUDA = number(4)*1000 + number(5)*10
	return constants
}

// VersionOf reads NCCL's version from a library's file, without loading it. It returns 0 if the file does not tell.
func VersionOf(path string) results.Version {
	lib := Library{Path: path}
	lib.inspect(false)
	return lib.Version
}

// architectures lists the GPUs that the first few fat binaries of a section were compiled for, which are the same in
// all of a build's. The format is not published, so anything unexpected gives no answer rather than a wrong one.
//
// A fat binary is a header and a run of entries. Its header has the magic number at byte 0, its own size at 6, and the
// entries' size at 8. An entry's header has its kind at 0, its own size at 4, the code's size at 8, and the
// architecture at 28.
func architectures(section io.ReaderAt) (binaries, ptx []int) {
	const magic, kindPTX, kindBinary = 0xBA55ED50, 1, 2
	const fatBinariesToRead = 4
	le := binary.LittleEndian
	var header [32]byte
	var offset int64
	for range fatBinariesToRead {
		if _, err := section.ReadAt(header[:16], offset); err != nil || le.Uint32(header[:]) != magic {
			break
		}
		offset += int64(le.Uint16(header[6:]))
		end := offset + int64(le.Uint64(header[8:]))
		for offset < end {
			_, err := section.ReadAt(header[:], offset)
			kind := le.Uint16(header[:])
			arch := int(le.Uint32(header[28:]))
			next := offset + int64(le.Uint32(header[4:])) + int64(le.Uint64(header[8:]))
			if err != nil || next <= offset || next > end || arch < 10 || arch > 999 {
				return nil, nil
			}
			switch kind {
			case kindPTX:
				ptx = append(ptx, arch)
			case kindBinary:
				binaries = append(binaries, arch)
			}
			offset = next
		}
	}
	slices.Sort(binaries)
	slices.Sort(ptx)
	return slices.Compact(binaries), slices.Compact(ptx)
}

// runsOn reports whether the library has kernels for an architecture, such as 90. By CUDA's rules, a binary runs on
// later GPUs of its own major version, and PTX on any later GPU.
func (lib Library) runsOn(arch int) bool {
	return slices.ContainsFunc(lib.Binaries, func(a int) bool { return a/10 == arch/10 && a <= arch }) ||
		slices.ContainsFunc(lib.PTX, func(a int) bool { return a <= arch })
}

// release names the library's version and build: "2.27.7+cuda12.4".
func (lib Library) release() string {
	switch {
	case lib.Version == 0:
		return "an unknown version"
	case lib.CUDA == 0:
		return lib.Version.String()
	}
	return lib.Version.String() + "+cuda" + cudaVersion(lib.CUDA)
}

// describe gives the library's release, its path, and how it was found.
func (lib Library) describe() string {
	if lib.From == "" {
		return lib.release() + " at " + lib.Path
	}
	return fmt.Sprintf("%s at %s (%s)", lib.release(), lib.Path, lib.From)
}

// cudaVersion writes 12040 as "12.4".
func cudaVersion(v int) string { return fmt.Sprintf("%d.%d", v/1000, v%1000/10) }

// checkDriver checks that CUDA starts.
func checkDriver(e *exam) {
	switch {
	case e.CUDAError != "":
		e.fail(e.driverFix(), "CUDA cannot be used: %s", e.CUDAError)
	case e.GPUs.Driver == "":
		e.passOtherwise("the driver supports CUDA %s", cudaVersion(e.CUDA))
	default:
		e.passOtherwise("driver %s supports CUDA %s", e.GPUs.Driver, cudaVersion(e.CUDA))
	}
}

// driverFix says what to do about a CUDA that does not start, going by the words of CUDA's and NVML's errors.
func (f *Facts) driverFix() string {
	said := strings.ToLower(f.CUDAError + " " + f.GPUs.Error)
	mentions := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(said, phrase) })
	}
	visible, isSet := f.setting("CUDA_VISIBLE_DEVICES")
	switch {
	case mentions("not yet initialized", "system_not_ready"):
		return fixFabricManager
	case mentions("mismatch"):
		return "reboot: the driver's libraries were upgraded, and the old kernel module is still loaded"
	case isSet && f.GPUs.Count > 0 && mentions("no cuda-capable", "no_device", "invalid device"):
		return fmt.Sprintf("correct or unset CUDA_VISIBLE_DEVICES, which is %q; NVML lists %s",
			visible.Value, units.Count(f.GPUs.Count, "GPU"))
	case f.Container != "" && f.GPUs.Count == 0:
		return "give the container the GPUs and the driver: " +
			"--gpus all in Docker, --nv in Apptainer, a limit of nvidia.com/gpu in Kubernetes"
	}
	return "check that nvidia-smi works here; if it does not, install or reload the NVIDIA driver"
}

// checkLibraries checks that an NCCL 2 can be loaded. It names every other NCCL too, since the wrong one is a common
// cause of surprises.
func checkLibraries(e *exam) {
	const fix = "install NCCL 2, or name one with --nccl or NCCL_HOME"
	var others string
	for _, lib := range e.Libraries {
		if !lib.Loaded {
			others += "\nalso found " + lib.describe()
		}
	}
	switch lib := e.loaded(); {
	case e.LibraryError != "":
		e.fail(fix, "NCCL cannot be loaded: %s%s", e.LibraryError, others)
	case !lib.Loaded:
		e.fail(fix, "no NCCL would be loaded%s", others)
	case e.ncclBefore(20000):
		e.fail(fix, "%s is NCCL 1, whose calls take other arguments%s", lib.Path, others)
	default:
		e.passOtherwise("would load %s%s", lib.describe(), others)
	}
}

// checkBuild checks that the library was built for this driver and these GPUs.
func checkBuild(e *exam) {
	lib := e.loaded()
	if !lib.Loaded || e.CUDA == 0 {
		e.cannotCheck("needs both NCCL and the driver")
		return
	}
	built, supported := cudaVersion(lib.CUDA), cudaVersion(e.CUDA)
	if driverMajor := e.CUDA / 1000; lib.CUDA/1000 > driverMajor {
		e.fail(fmt.Sprintf("install NCCL's build for CUDA %d, or upgrade the driver", driverMajor),
			"%s was built for CUDA %s, but the driver supports only %s", lib.Path, built, supported)
	}
	compiledFor := slices.Concat(lib.Binaries, lib.PTX)
	for _, g := range e.GPUs.GPUs {
		if g.Arch != 0 && len(compiledFor) > 0 && !lib.runsOn(g.Arch) {
			e.fail(fmt.Sprintf("use a build for a newer CUDA, or rebuild with sm_%d in NVCC_GENCODE", g.Arch),
				"%s has no kernels for the %s (sm_%d), only for %v", lib.Path, g.Name, g.Arch, compiledFor)
		}
		if g.Arch/10 == 12 && lib.Version/100 == 225 { // NCCL 2.25 on sm_12x
			e.fail("use NCCL 2.26.2 or later", "NCCL %s asks for more on-chip memory than the %s has",
				lib.Version, g.Name)
		}
	}
	switch {
	case lib.CUDA == 0 && len(e.findings) == 0:
		e.cannotCheck("%s does not say which CUDA it was built for", lib.Path)
	case lib.CUDA > e.CUDA:
		e.passOtherwise("built for CUDA %s; the driver's %s is older, but of the same major version", built, supported)
	default:
		e.passOtherwise("built for CUDA %s, which the driver supports", built)
	}
}
