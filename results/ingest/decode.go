package ingest

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine is the longest line of a text log, in bytes.
const maxLine = 1 << 20

var otherPackings = map[string]string{"\x28\xb5\x2f\xfd": "zstd", "\xfd7zXZ": "xz", "BZh": "bzip2", "PK\x03\x04": "zip"}

// Text returns r as UTF-8, undoing gzip and UTF-16 as Read does, for callers
// that look in a log for something other than results. Warn may be nil.
func Text(r io.Reader, warn func(message string)) (io.Reader, error) {
	return decode(r, &output{opt: Options{Warn: warn}})
}

// decode undoes gzip, and the encoding that a byte order mark names.
func decode(r io.Reader, out *output) (*bufio.Reader, error) {
	text := bufio.NewReaderSize(r, 64<<10)
	// An error of Peek comes again with the first real read.
	start, _ := text.Peek(8)
	for magic, name := range otherPackings {
		if bytes.HasPrefix(start, []byte(magic)) {
			return nil, fmt.Errorf("it is compressed with %s, and only gzip is read\nunpack it, or pipe it in and give - as the file", name)
		}
	}
	if bytes.HasPrefix(start, []byte{0x1f, 0x8b}) {
		unpacked, err := gzip.NewReader(text)
		if err != nil {
			return nil, fmt.Errorf("unpacking it: %w", err)
		}
		text = bufio.NewReaderSize(&cutOffGzip{r: unpacked, out: out}, 64<<10)
	}
	return bufio.NewReaderSize(transform.NewReader(text, unicode.BOMOverride(transform.Nop)), 64<<10), nil
}

// cutOffGzip makes a warning of an archive that stops early, so that what it does hold is kept.
type cutOffGzip struct {
	r      io.Reader
	out    *output
	warned bool
}

func (c *cutOffGzip) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		if !c.warned {
			c.out.warnf("the compressed data stops before its end")
		}
		c.warned, err = true, io.EOF
	}
	return n, err
}

// eachLine calls use with every line and its number. Lines end with LF, CRLF or CR.
func eachLine(r io.Reader, out *output, use func(number int, line string) error) error {
	number, skipping := 0, false
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), maxLine+64)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		end := bytes.IndexAny(data, "\r\n")
		next := end
		// A terminal's record has several CRs before an LF.
		for next >= 0 && next < len(data) && data[next] == '\r' && next-end < 8 {
			next++
		}
		switch {
		case end < 0 && len(data) > maxLine:
			if !skipping {
				out.warnf("line %d: skipped, because it is longer than 1 MiB", number+1)
			}
			skipping = true
			return len(data), nil, nil
		case end < 0 && atEOF && len(data) > 0:
			end, next = len(data), len(data)
		case end < 0, next == len(data) && !atEOF && len(data) <= maxLine:
			return 0, nil, nil
		case next < len(data) && data[next] == '\n':
			next++
		}
		if skipping {
			skipping, end = false, 0
		}
		return next, data[:end], nil
	})
	var inJSON unwrapper
	for lines.Scan() {
		number++
		text, wrapped := inJSON.unwrap(lines.Text())
		if !wrapped {
			text = lines.Text() + "\n"
		}
		for line := range strings.Lines(text) {
			if err := use(number, clean(strings.TrimRight(line, "\r\n"))); err != nil {
				return err
			}
		}
	}
	return lines.Err()
}

// Open MPI tags every piece of a line that it receives separately.
var mpiTag = regexp.MustCompile(`\[[^\[\]\s]*\](\[[^\[\]\s]*\])?<std(out|err)>:`)

// clean removes colour codes and Open MPI's tags, and makes blanks of other control characters but tabs.
func clean(line string) string {
	if strings.Contains(line, "\x1b") {
		line = ansi.Strip(line)
	}
	if strings.Contains(line, "<std") {
		line = mpiTag.ReplaceAllString(line, "")
	}
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\t':
		case r < ' ', r >= 0x7f && r <= 0xa0, r == '\u202f':
			return ' '
		case r == '\ufeff', r == '\u200b':
			return -1
		case r == '\u2212': // a word processor's minus
			return '-'
		}
		return r
	}, line)
}
