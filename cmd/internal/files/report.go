package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"ncclbench/cmd/internal/console"
	"ncclbench/results"
	"ncclbench/results/report"
)

// IsHTML reports whether a path is named as a page is.
func IsHTML(path string) bool {
	ext := strings.ToLower(filepath.Ext(path))
	return ext == ".html" || ext == ".htm"
}

// CheckReport says whether a report could be written, and changes nothing.
// An empty path asks for no report. An older page is replaced, as it can be
// drawn again; any other file may be results, and is not.
func CheckReport(path string) error {
	if path == "" {
		return nil
	}
	if path == "-" {
		return console.Usagef("--report needs a file, because standard output has the results")
	}
	info, err := os.Stat(path)
	flags := os.O_WRONLY
	switch {
	case errors.Is(err, fs.ErrNotExist):
		flags |= os.O_CREATE | os.O_EXCL
	case err != nil, info.IsDir(): // opening it says why
	case !info.Mode().IsRegular():
		return nil // opening a pipe would wait for its reader, and closing it would end it
	case info.Size() > 0 && !IsHTML(path):
		return console.Usagef("will not overwrite %s with a report\ngive a new name, or one that ends in .html", path)
	}
	file, err := os.OpenFile(path, flags, 0o666)
	if err != nil {
		return console.Usagef("cannot write the report to %s: %w", path, errors.Unwrap(err))
	}
	if flags&os.O_CREATE != 0 {
		defer os.Remove(path)
	}
	return file.Close()
}

// WriteRunsReport writes the report of plain runs, unless path is empty.
func WriteRunsReport(path string, runs []*results.Run) error {
	return WriteReport(path, func(w io.Writer) error { return report.WriteRuns(w, runs) })
}

// WriteReport writes the page that draw makes, unless path is empty.
func WriteReport(path string, draw func(io.Writer) error) error {
	// Checked again, since results may have been saved under this name meanwhile.
	if err := CheckReport(path); err != nil || path == "" {
		return err
	}
	var page bytes.Buffer
	err := draw(&page)
	if err == nil {
		err = os.WriteFile(path, page.Bytes(), 0o666)
	}
	if err != nil {
		return fmt.Errorf("writing the report: %w", err)
	}
	return nil
}
