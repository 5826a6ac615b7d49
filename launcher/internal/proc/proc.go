// Package proc reads facts about this host's processes from /proc. For a process
// that is gone or hidden, each function returns its zero value.
package proc

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
)

// Executable returns the path of a process's program.
func Executable(pid int) string {
	path, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	return path
}

// Name returns a process's name as ps shows it. Unlike its Executable, other users may read it.
func Name(pid int) string {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	return strings.TrimSpace(string(name))
}

// Parent returns the pid of a process's parent.
func Parent(pid int) int {
	now, _ := readStatus(pid)
	return now.parent
}

// Family lists a process and then its descendants.
func Family(pid int) []int {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if child, err := strconv.Atoi(entry.Name()); err == nil {
			parent := Parent(child)
			children[parent] = append(children[parent], child)
		}
	}
	family := []int{pid}
	for i := 0; i < len(family); i++ {
		family = append(family, children[family[i]]...)
		delete(children, family[i]) // pids that were reused during the listing could make a loop
	}
	return family
}

// Suspended reports whether a signal has stopped a process. One that a debugger
// holds does not count.
func Suspended(pid int) bool {
	now, _ := readStatus(pid)
	return now.state == "T"
}

// An Identity tells a process from any later one with the same pid.
type Identity struct {
	pid     int
	started string
}

// Identify returns the identity of the process that has pid now.
func Identify(pid int) Identity {
	now, _ := readStatus(pid)
	return Identity{pid: pid, started: now.started}
}

// Ended reports whether the process is known to have ended: it is gone or a zombie, or another process has its pid. A
// failure to look, as for lack of open files, does not count as an end.
func (id Identity) Ended() bool {
	now, err := readStatus(id.pid)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	return now.state == "Z" || now.started != id.started
}

// A status is the fields of /proc/PID/stat that this package uses.
type status struct {
	state   string // "T" for stopped by a signal, "Z" for a zombie
	parent  int
	started string // in clock ticks since boot
}

func readStatus(pid int) (status, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return status{}, err
	}
	// The fields follow the program's name, which may itself hold ")".
	const stateField, parentField, startField = 0, 1, 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startField {
		return status{}, fmt.Errorf("the status of process %d is cut short", pid)
	}
	parent, err := strconv.Atoi(fields[parentField])
	return status{state: fields[stateField], parent: parent, started: fields[startField]}, err
}

// StartedWith returns the value that an environment variable had when a process started.
func StartedWith(pid int, name string) string {
	environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	for entry := range strings.SplitSeq(string(environ), "\x00") {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// BootID returns a string that tells this running machine from any other, even one of the same name.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// Network returns a string that tells this process's network namespace from the others of its machine. Only processes
// in one namespace share a loopback.
func Network() string {
	link, _ := os.Readlink("/proc/self/ns/net")
	return link
}
