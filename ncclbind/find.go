package ncclbind

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"ncclbench/results"
)

const ncclSoname = "libnccl.so.2"

const howToInstall = `install one with "apt install libnccl2", "pip install nvidia-nccl-cu12" or ` +
	`"conda install -c conda-forge nccl",` + "\n" +
	"or give --nccl a " + ncclSoname + ", or a prefix or Python environment that holds one"

// Load finds and loads NCCL. choice, which may be empty, is a file or a prefix that must hold it.
func Load(choice string) (*Library, error) {
	var failures []string
	for _, s := range ncclSources(choice) {
		file, err := s.ncclFile()
		if err != nil && !s.chosen {
			failures = append(failures, fmt.Sprintf("  %s: %v", s.name, err))
			continue
		}
		var library *Library
		if err == nil {
			library, err = loadFile(file)
		}
		if err != nil {
			return nil, fmt.Errorf("no usable NCCL in %s: %w\n%s", s.name, err, howToInstall)
		}
		return library, nil
	}
	return nil, fmt.Errorf("no NCCL was found; --nccl and NCCL_HOME are not set, and the other places gave:\n%s\n%s",
		strings.Join(failures, "\n"), howToInstall)
}

// An Installation is an NCCL that Load could find.
type Installation struct {
	results.NCCL
	// Source names the place where it was found, such as "NCCL_HOME".
	Source string
	// Err says why it cannot be used.
	Err error
}

// Installations lists every NCCL in the places where Load looks. Load takes the first. Installations opens them all,
// so a process that calls it must not go on to measure.
func Installations(choice string) []Installation {
	// Once any NCCL is open the loader answers to its name, so ask the loader first.
	_, loaderErr := dlopen(ncclSoname, localSymbols)
	var found []Installation
	for _, s := range ncclSources(choice) {
		file, err := s.ncclFile()
		if s.isLoader() && loaderErr != nil || err != nil && !s.chosen {
			continue
		}
		var library *Library
		if err == nil {
			library, err = loadFile(file)
		}
		one := Installation{NCCL: results.NCCL{Path: s.path}, Source: s.name, Err: err}
		if library != nil {
			one.NCCL = library.NCCL
		}
		if !slices.ContainsFunc(found, func(other Installation) bool { return other.Path == one.Path }) {
			found = append(found, one)
		}
	}
	return found
}

// Files lists NCCL's files under a prefix and in the places where Load looks, except the loader's path. It opens none.
func Files(prefix string) (files []string) {
	for _, s := range ncclSources(prefix) {
		if s.isLoader() {
			continue
		}
		if file, err := s.find(ncclNames); err == nil {
			files = append(files, file)
		}
	}
	return files
}

// A source is one place to look for a library.
type source struct {
	// name is what messages call the place.
	name string
	// path is a file or a prefix. It is empty for the loader's path.
	path string
	// chosen is set where the user named the place, so that looking further would measure the wrong library.
	chosen bool
}

func (s source) isLoader() bool { return s.path == "" }

// ncclSources lists the places to look for NCCL, in order.
func ncclSources(choice string) []source {
	return withUsualSources(
		source{name: "--nccl", path: choice, chosen: true},
		source{name: "NCCL_HOME", path: os.Getenv("NCCL_HOME"), chosen: true})
}

// withUsualSources lists the given sources that have a path, and then the places where any library may be.
func withUsualSources(first ...source) []source {
	var list []source
	addIfSet := func(s source) {
		if s.path != "" {
			list = append(list, s)
		}
	}
	for _, s := range first {
		addIfSet(s)
	}
	list = append(list, source{name: "the loader's path"})
	addIfSet(source{name: "CONDA_PREFIX", path: os.Getenv("CONDA_PREFIX")})
	addIfSet(source{name: "VIRTUAL_ENV", path: os.Getenv("VIRTUAL_ENV")})
	if python, err := exec.LookPath("python3"); err == nil {
		addIfSet(source{name: "python3's prefix", path: filepath.Dir(filepath.Dir(python))})
	}
	return list
}

// libraryNames says how to know one library under a prefix.
type libraryNames struct {
	// files has patterns for the library's file name, with the preferred name first.
	files []string
	// wheelFolders has the folders that hold it in NVIDIA's Python wheels.
	wheelFolders []string
}

// NCCL 1 is looked for too, so that it is refused by name.
var ncclNames = libraryNames{
	files:        []string{ncclSoname, ncclSoname + ".*", "libnccl.so", "libnccl.so.1*"},
	wheelFolders: []string{"nvidia/nccl/lib"},
}

// ncclFile returns what to hand to the loader, or why the source holds no NCCL.
func (s source) ncclFile() (string, error) {
	if !s.isLoader() {
		return s.find(ncclNames)
	}
	if _, err := dlopen(ncclSoname, localSymbols); err != nil {
		return "", err
	}
	return ncclSoname, nil
}

// find returns a library's file in a source that has a path. A path that is a file is taken as it is.
func (s source) find(library libraryNames) (string, error) {
	info, err := os.Stat(s.path)
	if err != nil {
		return "", err
	}
	if !info.IsDir() {
		return filepath.Abs(s.path)
	}
	folders := []string{".", "lib", "lib64", "build/lib", "lib/*-linux-gnu"}
	for _, wheel := range library.wheelFolders {
		folders = append(folders, wheel, "lib*/python*/*-packages/"+wheel, "local/lib/python*/*-packages/"+wheel)
	}
	for _, folder := range folders {
		for _, name := range library.files {
			// The patterns are fixed and well formed, so Glob cannot fail.
			found, _ := fs.Glob(os.DirFS(s.path), filepath.Join(folder, name))
			if len(found) > 0 {
				return filepath.Abs(filepath.Join(s.path, found[len(found)-1]))
			}
		}
	}
	return "", fmt.Errorf("there is no %s under %s", library.files[0], s.path)
}
