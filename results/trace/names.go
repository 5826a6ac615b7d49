package trace

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"ncclbench/results"
	"ncclbench/results/trace/recording"
)

// The verbs that are understood. Collectives have the names that a sweep gives them.
const (
	AllReduce     = "all_reduce"
	AllGather     = "all_gather"
	ReduceScatter = "reduce_scatter"
	Broadcast     = "broadcast"
	Reduce        = "reduce"
	AllToAll      = "alltoall"
	Gather        = "gather"
	Scatter       = "scatter"
	Send          = "send"
	Receive       = "recv"
	Barrier       = "barrier"
	// Batch is a batch of calls of which nothing more is known.
	Batch = "batch"
	// Collective is a collective whose kind was not recorded.
	Collective = "collective"
)

// variantWords removes what tells variants of one call apart, as in _allgather_base or all_gather_into_tensor.
var variantWords = strings.NewReplacer(
	"_", "", "coalesced", "", "base", "", "oop", "", "into", "", "tensor", "", "single", "")

// verbs has PyTorch's and NCCL's names, in lower case and without variantWords. Of "coalesced", nothing is left.
var verbs = map[string]string{
	"allreduce": AllReduce, "allgather": AllGather, "reducescatter": ReduceScatter, "broadcast": Broadcast,
	"reduce": Reduce, "alltoall": AllToAll, "alltoallv": AllToAll, "gather": Gather, "scatter": Scatter,
	"send": Send, "recv": Receive, "barrier": Barrier, "allreducebarrier": Barrier, "": Batch,
}

// verbOf gives the verb for a trace's name of a call. An unknown name stays as it is.
func verbOf(name string) string {
	if verb, known := verbs[variantWords.Replace(strings.ToLower(name))]; known && name != "" {
		return verb
	}
	return results.MaskSecrets(name)
}

// A verbCache remembers the answers of verbOf, since a few names recur in thousands of entries or events.
type verbCache map[string]string

func (c verbCache) of(name string) string {
	verb, known := c[name]
	if !known {
		verb = verbOf(name)
		c[name] = verb
	}
	return verb
}

// torchTypes gives NCCL's type for each of PyTorch's.
var torchTypes = map[string]string{
	"Char": "int8", "Byte": "uint8", "Bool": "uint8", "Int": "int32", "UInt32": "uint32", "Long": "int64",
	"UInt64": "uint64", "Half": "half", "Float": "float", "Double": "double", "BFloat16": "bfloat16",
	"Float8_e4m3fn": "f8e4m3", "Float8_e5m2": "f8e5m2",
}

// ncclTypes is results.Types, which makes its list anew each time.
var ncclTypes = results.Types()

// setTorchType takes PyTorch's name for a type. A type that NCCL lacks keeps that name, and has no width.
func (c *Call) setTorchType(name string) {
	ncclName := torchTypes[name]
	for _, t := range ncclTypes {
		if t.Name == ncclName {
			c.Type, c.Width = t.Name, t.Size
			return
		}
	}
	c.Type = results.MaskSecrets(name)
}

// maxElements bounds a count of elements, to keep sums and products of counts far from overflow.
const maxElements = 1 << 40

// parseNumbers reads a list such as "[0, 1, 2]". It gives nil for a list that PyTorch has shortened with "...", or
// that has a number outside [0, limit).
func parseNumbers[N int | int64](list string, limit N) []N {
	var numbers []N
	isSeparator := func(r rune) bool { return strings.ContainsRune("[], \t\r\n", r) }
	for word := range strings.FieldsFuncSeq(list, isSeparator) {
		n, err := strconv.ParseInt(word, 10, 64)
		if err != nil || n < 0 || n >= int64(limit) {
			return nil
		}
		numbers = append(numbers, N(n))
	}
	return numbers
}

// parseMatched reads digits that a pattern has matched. Too many digits give the largest number, and none give 0.
func parseMatched(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

// parseRank reads a rank or a count of ranks. It gives Unknown for anything but a number below MaxRanks.
func parseRank(digits string) int {
	if rank, err := strconv.Atoi(digits); err == nil && rank >= 0 && rank < MaxRanks {
		return rank
	}
	return Unknown
}

// parsePeer reads the peer of a send or a receive, which comes last in "0->1" as in "1<-0". It may give Unknown.
func parsePeer(peers string) int {
	at := strings.LastIndexAny(peers, "->")
	if at < 0 {
		return Unknown
	}
	return parseRank(peers[at+1:])
}

var (
	// dumpName is how dumps are usually named, and logName has the words that tell a log of such a name.
	dumpName = regexp.MustCompile(`(?i)^[^.]*(trace|dump|flight|rank)[^.]*\d(\.(pkl|pickle|json))?(\.gz)?$`)
	logName  = regexp.MustCompile(`(?i)log|out|err`)
)

// KindByName gives the kind of trace that a file's name promises, or "". It is for a file whose content tells nothing.
func KindByName(path string) Kind {
	switch name := filepath.Base(path); {
	case strings.Contains(name, recording.Extension):
		return Recording
	case !dumpName.MatchString(name) || logName.MatchString(name):
		return ""
	case strings.Contains(name, "prof"):
		return Profile
	}
	return Dump
}

var (
	// nameSuffixes are extensions, and what file managers add to the name of a copy: " (1)", " - Copy".
	nameSuffixes    = regexp.MustCompile(`(?i)( ?\(\d+\)|[ _-]+copy( \d+)?|\.[a-z]+)+$`)
	finalNumber     = regexp.MustCompile(`(\d+)$`)
	numberAfterRank = regexp.MustCompile(`(?i)rank[ _.=-]?(\d+)`)
)

// rankInLogName finds the number after the word "rank" in a file's name, or else in its folder's name. A bare
// number is no rank: that of slurm-1234.out is the job's.
func rankInLogName(path string) int {
	folder, name := filepath.Split(path)
	for _, text := range []string{name, filepath.Base(folder)} {
		if found := numberAfterRank.FindAllStringSubmatch(text, -1); found != nil {
			return parseRank(found[len(found)-1][1])
		}
	}
	return Unknown
}

// rankInTraceName is like rankInLogName, but also trusts a number that ends the file's name. PyTorch puts a dump's
// rank there, whatever its prefix is.
func rankInTraceName(path string) int {
	name := filepath.Base(path)
	found := finalNumber.FindString(nameSuffixes.ReplaceAllString(name, ""))
	if found != "" && !numberAfterRank.MatchString(name) {
		return parseRank(found)
	}
	return rankInLogName(path)
}
