package userkernel

import (
	"encoding/binary"
	"slices"

	"ncclbench/results"
)

// Requirements are the bytes of an ncclDevCommRequirements.
type Requirements []byte

// The names of the variables that hold the requirements: the user's, and the one that compiled source gets in any case.
const (
	ownRequirements     = "devCommRequirements"
	defaultRequirements = "ncclbenchRequirements"
)

// The offsets of some fields, and the size of the part that holds them. That part is the same from NCCL 2.29.2 on.
const (
	magicAt               = 8
	versionAt             = 12
	lsaMultimemAt         = 32
	barrierCountAt        = 36
	lsaBarrierCountAt     = 40
	railGinBarrierCountAt = 44
	ginSignalCountAt      = 64
	ginCounterCountAt     = 68
	commonBytes           = 72
)

// magic is NCCL_API_MAGIC.
const magic = 0xcafebeef

func (r Requirements) field(offset int) uint32 { return binary.LittleEndian.Uint32(r[offset:]) }

// isInitialized reports whether the bytes came from NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER.
func (r Requirements) isInitialized() bool {
	return len(r) >= commonBytes && binary.LittleEndian.Uint64(r) == uint64(len(r)) && r.field(magicAt) == magic
}

// version is that of the headers which the kernel was compiled against.
func (r Requirements) version() results.Version {
	return results.VersionFromCode(int(r.field(versionAt)))
}

func (r Requirements) multimem() bool { return r[lsaMultimemAt] != 0 }

// networked reports whether the kernel asks for any resource of GPU-initiated networking.
func (r Requirements) networked() bool {
	counts := []int{barrierCountAt, railGinBarrierCountAt, ginSignalCountAt, ginCounterCountAt}
	return slices.ContainsFunc(counts, func(offset int) bool { return r.field(offset) > 0 })
}

// ForBlocks gives the requirements with an LSA barrier for each block, unless they ask for more already.
func (r Requirements) ForBlocks(blocks int) Requirements {
	raised := slices.Clone(r)
	binary.LittleEndian.PutUint32(raised[lsaBarrierCountAt:], max(r.field(lsaBarrierCountAt), uint32(blocks)))
	return raised
}
