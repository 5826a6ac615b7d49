package userkernel

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
)

// A cache is a folder of the user's with compiled kernels, each named by a hash of all that went into it.
//
// A cubin is code that will run, so only a folder that nobody else can write is used. An entry appears whole, by a
// rename, and carries its checksum, so any number of processes and hosts may share the folder with no lock.
type cache struct {
	// folder is nil if the cache cannot be used. Being open, it cannot be swapped for another after its check.
	folder *os.Root

	// mutex guards trouble, which says why the cache could not be used or written.
	mutex   sync.Mutex
	trouble error
}

// openCache opens the user's cache. One that cannot be used holds nothing, and has a warning.
func openCache() *cache {
	c := &cache{}
	c.folder, c.trouble = openFolder()
	return c
}

func openFolder() (*os.Root, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(base, "ncclbench", "kernels")
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	folder, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	if info, err := folder.Stat("."); err != nil || !isPrivate(info) {
		return nil, errors.Join(fmt.Errorf("another user could write to %s", path), folder.Close())
	}
	return folder, nil
}

// isPrivate reports whether a file is this user's, and no other may write to it.
func isPrivate(info fs.FileInfo) bool {
	const othersWrite = 0o022
	return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() && info.Mode()&othersWrite == 0
}

// get gives the cubin of a key, or nil if there is none that is the user's own and whole.
func (c *cache) get(key string) []byte {
	if c.folder == nil {
		return nil
	}
	if info, err := c.folder.Lstat(key); err != nil || !isPrivate(info) {
		return nil
	}
	entry, err := c.folder.ReadFile(key)
	if err != nil || len(entry) < sha256.Size {
		return nil
	}
	image := entry[:len(entry)-sha256.Size]
	if !bytes.Equal(entry, entryOf(key, image)) {
		return nil
	}
	return image
}

// put keeps a cubin under a key.
func (c *cache) put(key string, image []byte) {
	if c.folder == nil {
		return
	}
	draft := key + "." + rand.Text()
	err := c.folder.WriteFile(draft, entryOf(key, image), 0o600)
	if err == nil {
		err = c.folder.Rename(draft, key)
	}
	if err != nil {
		_ = c.folder.Remove(draft) // it may never have been made
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.trouble = err
	}
}

// entryOf is a cubin, followed by a checksum of it and of its key.
func entryOf(key string, image []byte) []byte {
	checksum := sha256.Sum256(slices.Concat([]byte(key), image))
	return slices.Concat(image, checksum[:])
}

// warning says why kernels are not being kept, and is empty if they are.
func (c *cache) warning() string {
	if c.trouble == nil {
		return ""
	}
	return fmt.Sprintf("The kernel is compiled anew for each run, as it cannot be cached: %v. "+
		"Set XDG_CACHE_HOME to a folder of your own.", c.trouble)
}

func (c *cache) close() {
	if c.folder != nil {
		_ = c.folder.Close() // nothing is written through it any more
	}
}
