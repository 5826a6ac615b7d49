package userkernel

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A cubin is an ELF file of code for one kind of GPU, with one kernel or the instances of one template.
type cubin struct {
	image []byte
	// entries has the symbol of each instance by the name of its type, or that of a plain kernel under untyped.
	entries      map[string]string
	requirements Requirements
}

// untyped stands for the type of a kernel that is no template of a type.
const untyped = ""

const (
	// machineCUDA is EM_CUDA.
	machineCUDA elf.Machine = 190
	// entryFlag marks the symbol of a __global__ function, in its field Other.
	entryFlag = 0x10
)

// readCubin takes a cubin apart, and refuses one that does not fit the target. variable names its requirements.
func readCubin(image []byte, target Target, variable string) (*cubin, error) {
	file, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		return nil, errDamaged(err)
	}
	if file.Machine != machineCUDA || file.Class != elf.ELFCLASS64 || file.Type != elf.ET_EXEC {
		return nil, unusablef("it is a program or an object file, and not a finished cubin\n" +
			`give the source, or what "nvcc -cubin" makes of it`)
	}
	// A cubin runs on its own architecture, and on the later ones of the same major number.
	if arch := archOf(file, image); arch/10 != target.Arch/10 || arch > target.Arch {
		return nil, unusablef("it was compiled for sm_%d, and the GPU is sm_%d\ncompile it with -arch=sm_%d",
			arch, target.Arch, target.Arch)
	}
	symbols, err := file.Symbols()
	if err != nil {
		return nil, errDamaged(err)
	}
	c := &cubin{image: image}
	c.entries, err = findEntries(file, symbols)
	if err != nil {
		return nil, err
	}
	c.requirements, err = findRequirements(file, symbols, variable)
	if err != nil {
		return nil, err
	}
	if version := c.requirements.version(); version != target.NCCL.Version {
		return nil, unusablef("it was compiled against the headers of NCCL %v, and %s is %v\n"+
			"their structures differ; compile it against that library's headers, or choose the other with --nccl",
			version, target.NCCL.Path, target.NCCL.Version)
	}
	return c, nil
}

func errDamaged(cause error) error {
	return unusablef("it is a damaged cubin, or one that was cut short: %v", cause)
}

// archOf reads the compute capability from the header's flags, in which it has moved up a byte with ABI version 8.
func archOf(file *elf.File, image []byte) int {
	const flagsAt = 48
	if file.ABIVersion < 8 {
		return int(image[flagsAt])
	}
	return int(image[flagsAt+1])
}

// findEntries finds the instances of the one kernel that takes the seven arguments. Other kernels are passed over.
func findEntries(file *elf.File, symbols []elf.Symbol) (map[string]string, error) {
	entries := map[string]string{}
	var fitting, unfitting []string
	for _, symbol := range symbols {
		if elf.ST_TYPE(symbol.Info) != elf.STT_FUNC || symbol.Other&entryFlag == 0 {
			continue
		}
		name, typ := demangle(symbol.Name)
		sizes, err := parameterSizes(file, symbol.Name)
		if err != nil {
			return nil, errDamaged(err)
		}
		if !fitSignature(sizes) {
			unfitting = append(unfitting, name)
			continue
		}
		// A second instance for one type is a second kernel.
		if _, isTaken := entries[typ]; isTaken || !slices.Contains(fitting, name) {
			fitting = append(fitting, name)
		}
		entries[typ] = symbol.Name
	}
	switch {
	case len(fitting) > 1:
		return nil, errSeveralKernels(slices.Sorted(slices.Values(fitting)))
	case len(fitting) == 1:
		return entries, nil
	case unfitting != nil:
		return nil, errSignature(unfitting[0])
	}
	return nil, unusablef("it has no kernel\nnvcc leaves a template out unless the source instantiates it")
}

// fitSignature reports whether parameters of these sizes, by their ordinals, can be those of the signature.
func fitSignature(sizes map[int]int) bool {
	// The communicator's size depends on NCCL's version. The backend has room for the most.
	const comm, leastCommBytes, mostCommBytes = 6, 128, 1024
	wanted := map[int]int{0: 8, 1: 8, 2: 8, 3: 8, 4: 8, 5: 4, comm: min(max(sizes[comm], leastCommBytes), mostCommBytes)}
	return maps.Equal(sizes, wanted)
}

// parameterSizes gives the bytes of each of a kernel's parameters, by its ordinal.
//
// The kernel's section .nv.info is a list of attributes. Each has a byte for its format, a byte for its kind, and two
// bytes that, in the format sized, count the bytes of the value that follows.
func parameterSizes(file *elf.File, kernel string) (map[int]int, error) {
	const (
		headBytes = 4
		sized     = 0x04 // EIFMT_SVAL
		parameter = 0x17 // EIATTR_KPARAM_INFO
		// The value of a parameter has its ordinal, and a word with its size in the upper bits.
		ordinalAt, wordAt, sizeShift, valueBytes = 4, 8, 18, 12
	)
	section := file.Section(".nv.info." + kernel)
	if section == nil {
		return nil, fmt.Errorf("it does not describe %s", kernel)
	}
	rest, err := section.Data()
	if err != nil {
		return nil, err
	}
	sizes := map[int]int{}
	for len(rest) >= headBytes {
		length := 0
		if rest[0] == sized {
			length = int(binary.LittleEndian.Uint16(rest[2:]))
		}
		if headBytes+length > len(rest) {
			return nil, fmt.Errorf("its description of %s ends early", kernel)
		}
		if rest[1] == parameter && length == valueBytes {
			value := rest[headBytes:]
			ordinal := binary.LittleEndian.Uint16(value[ordinalAt:])
			sizes[int(ordinal)] = int(binary.LittleEndian.Uint32(value[wordAt:]) >> sizeShift)
		}
		rest = rest[headBytes+length:]
	}
	return sizes, nil
}

// findRequirements reads the initial value of the variable of a name.
func findRequirements(file *elf.File, symbols []elf.Symbol, variable string) (Requirements, error) {
	const advice = "declare it as: __device__ ncclDevCommRequirements " + ownRequirements +
		" = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;"
	i := slices.IndexFunc(symbols, func(symbol elf.Symbol) bool {
		name, _ := demangle(symbol.Name)
		return elf.ST_TYPE(symbol.Info) == elf.STT_OBJECT && name == variable
	})
	if i < 0 {
		return nil, unusablef("it has no variable %s on the GPU, to tell what the kernel needs of which NCCL\n%s",
			variable, advice)
	}
	requirements := Requirements(initialValue(file, symbols[i]))
	switch {
	case !requirements.isInitialized():
		return nil, unusablef("its %s does not start from NCCL's initializer\n%s", variable, advice)
	case holdsPointer(file, symbols[i]):
		return nil, unusablef("its %s has a list of resources or of teams, which ncclbench cannot pass on\n"+
			"ask only for counts, multimem and GIN", variable)
	}
	return requirements, nil
}

// initialValue gives the bytes of a variable, or nil if the file does not have them.
func initialValue(file *elf.File, variable elf.Symbol) []byte {
	if int(variable.Section) >= len(file.Sections) {
		return nil
	}
	data, err := file.Sections[variable.Section].Data()
	if err != nil || variable.Value > uint64(len(data)) || variable.Size > uint64(len(data))-variable.Value {
		return nil
	}
	return data[variable.Value:][:variable.Size]
}

// holdsPointer reports whether a relocation falls within a variable. The file has zeros in place of the address.
func holdsPointer(file *elf.File, variable elf.Symbol) bool {
	entryBytes := map[elf.SectionType]int{
		elf.SHT_REL:  binary.Size(elf.Rel64{}),
		elf.SHT_RELA: binary.Size(elf.Rela64{}), //nolint:misspell // it is ELF's name
	}
	for _, section := range file.Sections {
		size, isRelocations := entryBytes[section.Type]
		if !isRelocations || section.Info != uint32(variable.Section) {
			continue
		}
		entries, _ := section.Data() // the driver refuses a cubin whose relocations cannot be read
		for ; len(entries) >= size; entries = entries[size:] {
			offset := binary.LittleEndian.Uint64(entries)
			if offset >= variable.Value && offset < variable.Value+variable.Size {
				return true
			}
		}
	}
	return false
}

// demangle gives the last name of a C++ symbol, and the type that is its first template argument, if any.
// _ZN4mine3sumIfEEv... is mine::sum<float>, and gives "sum" and "float".
func demangle(symbol string) (name, typ string) {
	rest, isMangled := strings.CutPrefix(symbol, "_Z")
	if !isMangled {
		return symbol, untyped
	}
	// N starts a list of nested names, L marks a static one, and each name follows its length.
	rest, isNested := strings.CutPrefix(rest, "N")
	for more := true; more; more = isNested {
		rest = strings.TrimPrefix(rest, "L")
		afterDigits := strings.TrimLeft(rest, "0123456789")
		length, err := strconv.Atoi(strings.TrimSuffix(rest, afterDigits))
		if err != nil || length > len(afterDigits) {
			break
		}
		name, rest = afterDigits[:length], afterDigits[length:]
	}
	for typ, spelled := range cTypes {
		if slices.ContainsFunc(spelled.mangled, func(code string) bool { return strings.HasPrefix(rest, "I"+code) }) {
			return name, typ
		}
	}
	return name, untyped
}

// cTypes has each type as CUDA source spells it, and as symbols may.
var cTypes = map[string]struct {
	source  string
	mangled []string
}{
	"int8":     {"int8_t", []string{"a"}},
	"uint8":    {"uint8_t", []string{"h"}},
	"int32":    {"int32_t", []string{"i"}},
	"uint32":   {"uint32_t", []string{"j"}},
	"int64":    {"int64_t", []string{"l", "x"}},
	"uint64":   {"uint64_t", []string{"m", "y"}},
	"half":     {"__half", []string{"6__half"}},
	"float":    {"float", []string{"f"}},
	"double":   {"double", []string{"d"}},
	"bfloat16": {"__nv_bfloat16", []string{"13__nv_bfloat16"}},
	"f8e4m3":   {"__nv_fp8_e4m3", []string{"13__nv_fp8_e4m3"}},
	"f8e5m2":   {"__nv_fp8_e5m2", []string{"13__nv_fp8_e5m2"}},
}
