package userkernel

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// flagVariables are those with which a user adds to the flags of nvcc, or of a program that it runs.
var flagVariables = []string{
	"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CUDAFE_FLAGS", "NVVM_FLAGS", "OCG_FLAGS", "PTXAS_FLAGS",
}

// flagValue captures what follows a flag's name: a word, or a text in quotes.
const flagValue = `[\s=,]*("[^"]*"|'[^']*'|[^\s"']+)`

var (
	// optionsFileFlag names files with further flags, as nvcc, ptxas and the host's compiler take them.
	optionsFileFlag = regexp.MustCompile(`(?:-options-file|-optf|@)` + flagValue)
	// systemFolderFlag names folders whose headers the preprocessor marks as the system's.
	systemFolderFlag = regexp.MustCompile(`(?:-isystem|-system-include|-idirafter)` + flagValue)
)

// userFlags lists the flagVariables that are set, and then the content of each file of flags that they lead to.
func userFlags() (texts []string) {
	for _, name := range flagVariables {
		if value := os.Getenv(name); value != "" {
			texts = append(texts, name+"="+value)
		}
	}
	seen := map[string]bool{}
	// The list grows, since a file of flags may name another.
	for i := 0; i < len(texts); i++ {
		for _, path := range pathsAfter(optionsFileFlag, texts[i]) {
			// nvcc itself reports a file that it cannot read.
			if content, err := readFile(path); err == nil && !seen[path] {
				seen[path] = true
				texts = append(texts, string(content))
			}
		}
	}
	return texts
}

// userSystemFolders gives the real paths of the folders that the user has added to those of the system's headers.
func userSystemFolders() []string {
	folders := filepath.SplitList(os.Getenv("CPLUS_INCLUDE_PATH"))
	for _, text := range userFlags() {
		folders = append(folders, pathsAfter(systemFolderFlag, text)...)
	}
	for i, folder := range folders {
		folders[i] = realPath(folder)
	}
	return folders
}

// pathsAfter lists the paths that a text gives to a flag, which may have several with commas between.
func pathsAfter(flag *regexp.Regexp, text string) (paths []string) {
	for _, found := range flag.FindAllStringSubmatch(text, -1) {
		paths = append(paths, strings.Split(strings.Trim(found[1], `"'`), ",")...)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// realPath makes a path absolute and follows its links. A path that leads nowhere stays as it is.
func realPath(path string) string {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return path
	}
	resolved, err := filepath.EvalSymlinks(absolute)
	if err != nil {
		return path
	}
	return resolved
}
