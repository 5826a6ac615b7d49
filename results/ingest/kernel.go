package ingest

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"ncclbench/results"
)

// These match -D and -V with their values, in each way that getopt takes them. The long names may be cut short.
var (
	implementationFlag = regexp.MustCompile(`\x00(?:-D\x00?|--device_i\w*[=\x00])(\w+)`)
	blocksFlag         = regexp.MustCompile(`\x00(?:-V\x00?|--device_c\w*[=\x00])(\w+)`)
)

// kernelOfArgs tells from nccl-tests' command line which of its kernels ran, if any, and on how many blocks. Only its
// JSON has the command line; its table gives no sign of -D.
func kernelOfArgs(args []string) (kernel string, blocks int) {
	line := strings.Join(args, "\x00")
	number := lastValue(implementationFlag, line)
	if number == 0 {
		return "", 0
	}
	return results.TestsKernel(number), cmp.Or(lastValue(blocksFlag, line), results.DefaultKernelBlocks)
}

// lastValue is the number that a flag was last given, or 0.
func lastValue(flag *regexp.Regexp, line string) int {
	var number int64
	for _, match := range flag.FindAllStringSubmatch(line, -1) {
		number, _ = strconv.ParseInt(match[1], 0, 32) // nccl-tests too takes what is no number for 0
	}
	return int(number)
}
