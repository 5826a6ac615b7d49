package experiment

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"ncclbench/bench"
	"ncclbench/results"
	"ncclbench/results/store"
)

// A runFolder holds an experiment's runs, as VARIANT/round-NN.jsonl. Only process 0 makes it.
type runFolder struct {
	path string

	// The rest is guarded, because a signal ends the command while its work goes on.
	mu sync.Mutex
	// isNew is set if the experiment made the folder.
	isNew bool
	// variants has the path of each variant's folder.
	variants []string
	// current is the file of the run in progress, or nil.
	current *runFile
	// abandoned is set once no run may begin.
	abandoned bool
}

// A runFile is the saved file of one variant in one round.
type runFile struct {
	*store.File
	path string
	// hasRun is set once the workers have begun a run. Until then the file holds nothing worth keeping.
	hasRun atomic.Bool
}

func (f *runFile) Begin(run *results.Run) error {
	f.hasRun.Store(true)
	return f.File.Begin(run)
}

// create makes the folders, so that a bad path costs no time. An empty path asks for a new folder.
func (f *runFolder) create(path string, variants []Variant) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.path = path
	_, err := os.Stat(f.path)
	f.isNew = path == "" || err != nil
	if path == "" {
		f.path, err = makeUnusedFolder(time.Now().Format("ab-20060102-150405"))
		if err != nil {
			return bench.Refusef("cannot make a folder for the runs: %v\nname one with --save-dir", err)
		}
	}
	var folders []string
	for _, v := range variants {
		folder := filepath.Join(f.path, v.Name)
		if old, _ := os.ReadDir(folder); len(old) > 0 {
			return bench.Refusef("%s holds results already\nchoose another --save-dir", folder)
		}
		folders = append(folders, folder)
	}
	for _, folder := range folders {
		if err := os.MkdirAll(folder, 0o777); err != nil {
			return bench.Refusef("--save-dir: %v\nchoose a folder that can be written", err)
		}
		f.variants = append(f.variants, folder)
	}
	return nil
}

// makeUnusedFolder makes the folder name, or else name-2 and so on. Experiments that start together get one each.
func makeUnusedFolder(name string) (string, error) {
	path := name
	for number := 2; ; number++ {
		err := os.Mkdir(path, 0o777)
		if !errors.Is(err, fs.ErrExist) {
			return path, err
		}
		path = fmt.Sprint(name, "-", number)
	}
}

// file is where a run is saved. round counts from 0.
func (f *runFolder) file(variant string, round int) string {
	return filepath.Join(f.path, variant, fmt.Sprintf("round-%02d.jsonl", round+1))
}

// beginRun creates a run's file.
func (f *runFolder) beginRun(variant string, round int) (*runFile, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.abandoned {
		return nil, errors.New("the experiment has ended")
	}
	path := f.file(variant, round)
	file, err := store.Create(path, false)
	if err != nil {
		return nil, err
	}
	f.current = &runFile{File: file, path: path}
	return f.current, nil
}

func (f *runFolder) endRun() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.current = nil
}

// discardRun sets the run in progress aside, so that it can begin again.
func (f *runFolder) discardRun() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, err := f.setAside("killed")
	return err
}

// setAside moves the run in progress out of its variant's folder, where compare would take it for a crash. It returns
// where the run now is, or "" if it had saved nothing. The caller holds the lock.
func (f *runFolder) setAside(prefix string) (string, error) {
	file := f.current
	f.current = nil
	if file == nil {
		return "", nil
	}
	path := file.path
	if !file.hasRun.Load() {
		_ = os.Remove(path) // closing the file may have removed it already
		return "", nil
	}
	variant := filepath.Base(filepath.Dir(path))
	aside := filepath.Join(f.path, prefix+"-"+variant+"-"+filepath.Base(path))
	if err := os.Rename(path, aside); err != nil {
		return path, err
	}
	return aside, nil
}

// abandon follows an experiment that ended before its comparison, and says what
// is saved, if anything. The run in progress is set aside. Empty folders are removed.
func (f *runFolder) abandon() (lines []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.abandoned = true
	aside, err := f.setAside("stopped")
	if aside != "" {
		lines = append(lines, "the run that was stopped is in "+aside)
	}
	if err != nil {
		lines = append(lines, fmt.Sprintf("remove that run's file, which compare would take for a crash: %v", err))
	}
	// Remove fails for a folder that holds anything.
	var kept []string
	for _, folder := range f.variants {
		if os.Remove(folder) != nil {
			kept = append(kept, folder)
		}
	}
	if f.isNew {
		_ = os.Remove(f.path)
	}
	if len(kept) > 1 {
		lines = append(lines, fmt.Sprintf("\"ncclbench compare %s %s\" compares the finished runs", kept[0], kept[1]))
	} else if len(kept) == 1 {
		lines = append(lines, "the finished runs are in "+kept[0])
	}
	return lines
}
