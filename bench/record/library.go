package record

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"ncclbench/ncclbind"
	"ncclbench/ncclbind/plugin/recorder"
)

// longestPath is where NCCL cuts off the path of a plugin.
const longestPath = 254

// chooseLibrary finds a path from which the job's processes can load the plugin for as long as they run.
//
// The installed library is best for processes that start here, since it stays when the folder is removed. Processes
// elsewhere are only known to see the folder, so they get a copy in it. If that cannot be loaded and none is installed,
// the copy goes into the user's cache. No copy is ever removed: a job may outlive record, and start processes later.
func (s *setup) chooseLibrary() error {
	installed := recorder.Plugin.Installed()
	if installed != "" && !s.runsElsewhere() && s.use(installed) == nil {
		return nil
	}
	library, err := recorder.Plugin.Contents()
	if err != nil {
		return err
	}
	inFolder := s.useCopy(library, s.marks())
	if inFolder == nil {
		return nil
	}
	if installed == "" || s.use(installed) != nil {
		cache, err := os.UserCacheDir()
		if err != nil || s.useCopy(library, filepath.Join(cache, "ncclbench")) != nil {
			return fmt.Errorf("%s cannot be loaded: %w", cmp.Or(installed, recorder.File), inFolder)
		}
	}
	if s.runsElsewhere() {
		s.remarks = append(s.remarks, fmt.Sprintf("every host and container must see %s, "+
			"since a copy in the folder cannot be loaded: %v", s.library, inFolder))
	}
	return nil
}

// useCopy uses a copy of the library under a folder. The copy is named by its contents, so that hosts of different
// kinds and different releases of ncclbench can share the folder.
func (s *setup) useCopy(library []byte, folder string) error {
	sum := sha256.Sum256(library)
	path := filepath.Join(folder, fmt.Sprintf("%x", sum[:6]), recorder.File)
	if err := writeOnce(path, library); err != nil {
		return withoutPath(err)
	}
	return s.use(path)
}

// writeOnce makes sure that a file has these contents. It never replaces a file that has them already: on a network
// file system, that would crash the processes that have loaded it.
func writeOnce(path string, contents []byte) error {
	isWritten := func() bool {
		there, err := os.ReadFile(path)
		return err == nil && bytes.Equal(there, contents)
	}
	if isWritten() {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(contents)
	// A container may run as another user.
	if err := errors.Join(err, draft.Chmod(0o755), draft.Close()); err != nil {
		return err
	}
	if os.Link(draft.Name(), path) == nil || isWritten() {
		return nil
	}
	// The file is damaged, or its file system has no links.
	return os.Rename(draft.Name(), path)
}

// use takes a library for the job, if NCCL could load it.
func (s *setup) use(path string) error {
	switch {
	case s.byName && strings.ContainsAny(path, ":;"):
		return fmt.Errorf("%s cannot hold a path with a colon or a semicolon", loaderVariable)
	case !s.byName && len(path) > longestPath:
		return fmt.Errorf("its path has %d bytes, and NCCL takes %d", len(path), longestPath)
	}
	if err := tryLoading(path); err != nil {
		return err
	}
	s.library = path
	return nil
}

// tryLoading loads a library into this process, to learn what NCCL would only log.
func tryLoading(path string) error {
	// The loader would crash on a file that is cut short.
	file, err := elf.Open(path)
	if _, cannotRead := errors.AsType[*fs.PathError](err); cannotRead {
		return withoutPath(err)
	}
	if err != nil {
		return errors.New("the file is damaged; install ncclbench again")
	}
	file.Close()
	err = ncclbind.TryLoading(path)
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "failed to map segment"):
		return errors.New("its file system is mounted noexec, or otherwise lets no code run")
	}
	return errors.New(strings.TrimPrefix(err.Error(), path+": "))
}
