package userkernel

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// This file finds the kernel in preprocessed source, where macros are expanded and comments and dead branches are gone.
// It finds only a name. The compiler checks all the rest.

var (
	// lineMarker has a file's quoted name and flags: 1 where the file is entered, 2 where it is returned to, and 3 if it
	// is a system header.
	lineMarker = regexp.MustCompile(`^# \d+ (".*")((?: \d)*)\s*$`)
	// token is a string, a character, a word or a number, the :: between names, or any other mark.
	token = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)+'|\d[\w']*|[\w\pL]+|::|\S`)
)

// ownPart gives the text that comes from the user's own files, and the paths of the headers among those. The others
// are the system's, the CUDA toolkit's, and NCCL's, which are in the given folder. The headers in the user's own
// system folders, as of -isystem, are listed too. Their text is left out, since a library there has kernels of its own.
func ownPart(preprocessed []byte, ncclHeaders string, systemFolders []string) (text string, headers []string) {
	foreign := []string{ncclHeaders}
	// isOwn has an entry for each file that is open, the innermost last.
	isOwn := []bool{true}
	var own strings.Builder
	for line := range bytes.Lines(preprocessed) {
		if line[0] != '#' {
			if isOwn[len(isOwn)-1] {
				own.Write(line)
			}
			continue
		}
		marker := lineMarker.FindSubmatch(line)
		if marker == nil {
			continue // a pragma
		}
		path, _ := strconv.Unquote(string(marker[1]))
		flags := string(marker[2])
		switch {
		case strings.Contains(flags, "1"):
			// nvcc includes this header of the toolkit's before all else.
			if filepath.Base(path) == "cuda_runtime.h" {
				foreign = append(foreign, filepath.Dir(path))
			}
			isForeign := strings.HasPrefix(path, "<") || liesIn(path, foreign)
			isSystem := strings.Contains(flags, "3")
			isOwn = append(isOwn, !isForeign && !isSystem)
			if !isForeign && (!isSystem || len(systemFolders) > 0 && liesIn(realPath(path), systemFolders)) {
				headers = append(headers, path)
			}
		case strings.Contains(flags, "2") && len(isOwn) > 1:
			isOwn = isOwn[:len(isOwn)-1]
		}
	}
	return own.String(), headers
}

// liesIn reports whether a path is below any of the folders.
func liesIn(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool {
		return strings.HasPrefix(filepath.Clean(path), filepath.Clean(folder)+"/")
	})
}

// A declaration is a __global__ function.
type declaration struct {
	// name includes the namespaces.
	name       string
	isTemplate bool
	// takesComm is set if a parameter is an ncclDevComm.
	takesComm bool
}

// soleKernel finds the one kernel of a text. Beside a kernel that takes an ncclDevComm, others do not count.
func soleKernel(text string) (declaration, error) {
	kernels := declarations(text)
	if slices.ContainsFunc(kernels, func(d declaration) bool { return d.takesComm }) {
		kernels = slices.DeleteFunc(kernels, func(d declaration) bool { return !d.takesComm })
	}
	var names []string
	for _, kernel := range kernels {
		names = append(names, kernel.name)
	}
	// A kernel may be declared, defined and instantiated.
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	switch len(names) {
	case 0:
		return declaration{}, errNoKernel()
	case 1:
		return kernels[0], nil
	}
	return declaration{}, errSeveralKernels(names)
}

// declarations lists the __global__ functions that a text declares.
func declarations(text string) (kernels []declaration) {
	// scopes has an entry for each open brace: "name::" for a named namespace, and otherwise nothing.
	var scopes []string
	var statement []string
	for _, t := range token.FindAllString(text, -1) {
		if t != ";" && t != "{" && t != "}" {
			statement = append(statement, t)
			continue
		}
		if kernel, isKernel := declarationOf(statement); isKernel {
			kernel.name = strings.Join(scopes, "") + kernel.name
			kernels = append(kernels, kernel)
		}
		switch {
		case t == "{":
			scopes = append(scopes, scopeOf(statement))
		case t == "}" && len(scopes) > 0:
			scopes = scopes[:len(scopes)-1]
		}
		statement = statement[:0]
	}
	return kernels
}

// scopeOf gives the prefix of the names that are declared between the braces which follow some tokens.
func scopeOf(statement []string) string {
	keyword := slices.Index(statement, "namespace")
	if keyword < 0 || keyword == len(statement)-1 {
		return ""
	}
	return strings.Join(statement[keyword+1:], "") + "::"
}

// declarationOf reads the tokens before a semicolon or a brace, if they declare a kernel.
func declarationOf(statement []string) (kernel declaration, isKernel bool) {
	// The preprocessor has made __attribute__((global)) of __global__.
	var words []string
	for i := 0; i < len(statement); i++ {
		if statement[i] != "__attribute__" {
			words = append(words, statement[i])
			continue
		}
		end := closingParenthesis(statement, i)
		isKernel = isKernel || slices.Contains(statement[i:end], "global")
		i = end
	}
	// A kernel returns void. Its name follows, up to its parameters or the arguments of an instance.
	afterVoid := words[slices.Index(words, "void")+1:]
	nameEnd := slices.IndexFunc(afterVoid, func(word string) bool { return word == "(" || word == "<" })
	if !isKernel || nameEnd < 1 {
		return declaration{}, false
	}
	nameStart := nameEnd - 1
	for nameStart >= 2 && afterVoid[nameStart-1] == "::" {
		nameStart -= 2
	}
	return declaration{
		name:       strings.Join(afterVoid[nameStart:nameEnd], ""),
		isTemplate: slices.Contains(words, "template"),
		takesComm:  slices.Contains(afterVoid, "ncclDevComm") || slices.Contains(afterVoid, "ncclDevComm_t"),
	}, true
}

// closingParenthesis finds the token that closes the first parenthesis after a place, or else gives the end.
func closingParenthesis(tokens []string, from int) int {
	depth := 0
	for i := from; i < len(tokens); i++ {
		switch tokens[i] {
		case "(":
			depth++
		case ")":
			depth--
			if depth == 0 {
				return i
			}
		}
	}
	return len(tokens)
}
