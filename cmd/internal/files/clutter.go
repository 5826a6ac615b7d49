package files

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbench/results/ingest"
	"ncclbench/results/trace/recording"
)

// A fileSort is what the reader of folders makes of a file.
type fileSort int

const (
	clutter   fileSort = iota // passed over unread
	anInput                   // it may be a log, a trace or results
	anArchive                 // read as a folder
)

const (
	// startBytes of a file tell what it is.
	startBytes = 4 << 10
	// A file over largeBytes is read only if its start gives a reason. For a smaller one, reading is the cheapest test.
	largeBytes = 16 << 20
)

var (
	// sourceEndings are those of programs and scripts.
	sourceEndings = strings.Fields(`.py .sh .bash .sbatch .slurm .pbs .c .cc .cpp .cu .cuh .h .hpp .go .rs .js`)
	// clutterEndings are those of settings, checkpoints, data sets and media.
	clutterEndings = strings.Fields(`.pyc .ipynb .mk .cmake .patch .diff .yaml .yml .toml .ini .cfg .conf .xml
		.lock .rst .tex
		.pt .pth .ckpt .safetensors .distcp .gguf .onnx .h5 .npy .npz .parquet .arrow .tfrecord .sqsh .sif .so .whl
		.png .jpg .jpeg .svg .pdf`)
	// notesName matches the names of notes, of core files, and of the files that steer a build.
	notesName = regexp.MustCompile(`(?i)^((read_?me|notes?|todo|licen[cs]e|changelog|requirements|makefile|dockerfile|` +
		`cmakelists)([-_. ].*)?|core(\.\d+)?)$`)
	checkpointName = regexp.MustCompile(`(?i)checkpoint|ckpt`)

	// packedEnding is what compression adds to a name, and logEnding how the output of a job is mostly named.
	packedEnding = regexp.MustCompile(`(?i)\.(gz|zst|xz|bz2)$`)
	logEnding    = regexp.MustCompile(`(?i)\.(log|out|err|[oe]\d+|stdout|stderr)(\.\d+)?$`)
	// dataEnding is shared by results, traces and data sets. dataOfOurs is in the start of the first two.
	dataEnding = regexp.MustCompile(`(?i)\.(jsonl?|csv|tsv)$`)
	dataOfOurs = regexp.MustCompile(`(?i)[nr]ccl|(bus|alg).?bw|^[^\n{]*(size|bytes)|` +
		`"(size|log|msg|message|stdout\w*|traceEvents|deviceProperties|distributedInfo|entries|pg_config)"\s*:`)
	// dumpKey is in the start of every pickle that PyTorch's Flight Recorder writes.
	dumpKey = regexp.MustCompile(`entries|pg_config|pg_status|nccl_comm_state`)
)

// isIgnored is true of the names of files and folders that are passed over without a word: hidden ones, reports, and
// those that programs keep for themselves.
func isIgnored(name string) bool {
	ofPrograms := []string{"__pycache__", "__MACOSX", "site-packages", "node_modules", "lost+found"}
	return strings.HasPrefix(name, ".") || IsHTML(name) || slices.Contains(ofPrograms, name)
}

// unpackedName is a path without the ending that compression added.
func unpackedName(path string) string { return packedEnding.ReplaceAllString(path, "") }

func isNamedAsLog(path string) bool { return logEnding.MatchString(unpackedName(path)) }

func isSourceCode(path string) bool {
	return slices.Contains(sourceEndings, strings.ToLower(filepath.Ext(unpackedName(path))))
}

// isNamedAsClutter reports whether a file's name is reason enough not to open it.
func isNamedAsClutter(path string) bool {
	name := unpackedName(filepath.Base(path))
	ending := filepath.Ext(name)
	if isSourceCode(name) || slices.Contains(clutterEndings, strings.ToLower(ending)) {
		return true
	}
	// "notes-run.log" may well be results.
	mayBeResults := isNamedAsLog(name) || dataEnding.MatchString(name) || ending == ".tar" || isNamedAsZip(name) ||
		ending == recording.Extension
	return !mayBeResults && notesName.MatchString(name)
}

// sortByContent tells what a file is from its start, and consumes nothing. size is that of the file as it is stored.
func sortByContent(path string, size int64, content *bufio.Reader) (fileSort, error) {
	start, err := content.Peek(startBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return clutter, err
	}
	if isTar(content) {
		return anArchive, nil
	}
	if isClutter(unpackedName(path), size, start) {
		return clutter, nil
	}
	return anInput, nil
}

func isClutter(name string, size int64, start []byte) bool {
	const (
		pickleProtocol = "\x80"
		// A pickle that is cut off within shortestPickle bytes may be a dump that has not come to its first key.
		shortestPickle = 64
	)
	starts := func(prefix string) bool { return bytes.HasPrefix(start, []byte(prefix)) }
	switch {
	case len(start) == 0, recording.Is(start), filepath.Ext(name) == recording.Extension:
		return false
	case starts("\x7fELF"): // a program or a core file
		return true
	case starts(pickleProtocol):
		return len(start) > shortestPickle && !dumpKey.Match(start)
	case logEnding.MatchString(name):
		// A log may begin with its job's script, with a hole, or with some garbage.
		return size > largeBytes && !ingest.IsText(start)
	case dataEnding.MatchString(name) && size > largeBytes:
		return !dataOfOurs.Match(start)
	case starts("#!"):
		return filepath.Ext(name) != ".txt"
	}
	isHole := len(bytes.Trim(start, "\x00")) == 0
	return isHole && size > largeBytes || !ingest.IsText(start)
}
