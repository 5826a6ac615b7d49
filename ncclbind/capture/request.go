package capture

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// quietSubsystems log while communicators are made and connected, and never
// for an operation. They are NCCL's default.
const quietSubsystems = "INIT,BOOTSTRAP,ENV"

// levels are the values of NCCL_DEBUG, from the quietest to the most talkative.
var levels = []string{"VERSION", "WARN", "ATTN", "INFO", "ABORT", "TRACE"}

// A request is the logging that the user asked NCCL for.
type request struct {
	level      string // in capitals
	file       string
	subsystems string
	// infoAfterWarning is NCCL_WARN_ENABLE_DEBUG_INFO.
	infoAfterWarning bool
}

// readRequest reads NCCL's logging settings from where NCCL would.
func readRequest() request {
	configured := readConfigFiles()
	get := func(name string) string { return lookUp(name, configured) }
	level := strings.ToUpper(strings.TrimSpace(get(envLevel)))
	// From 2.32 more levels can be added one by one. The most talkative stands for them all.
	for added := range strings.SplitSeq(strings.ToUpper(get("NCCL_DEBUG_LEVELS")), ",") {
		added = strings.TrimSpace(added)
		if slices.Index(levels, added) > slices.Index(levels, level) {
			level = added
		}
	}
	afterWarning := get("NCCL_WARN_ENABLE_DEBUG_INFO")
	return request{
		level:            level,
		file:             get(envFile),
		subsystems:       get(envSubsystems),
		infoAfterWarning: afterWarning != "" && afterWarning != "0",
	}
}

// Setting returns the value that NCCL would find for a variable, in the environment or in its configuration files.
func Setting(name string) string { return lookUp(name, readConfigFiles()) }

// readConfigFiles returns the lines of the user's nccl.conf, and then those of the system's.
func readConfigFiles() (lines []string) {
	userFile := os.Getenv("NCCL_CONF_FILE")
	if userFile == "" {
		if home, err := os.UserHomeDir(); err == nil {
			userFile = filepath.Join(home, ".nccl.conf")
		}
	}
	for _, path := range []string{userFile, "/etc/nccl.conf"} {
		content, _ := os.ReadFile(path) // NCCL too passes over a file that it cannot read
		lines = append(lines, strings.Split(string(content), "\n")...)
	}
	return lines
}

// lookUp finds a setting as NCCL does: the environment wins, and after it the first configured line.
func lookUp(name string, configured []string) string {
	if value, ok := os.LookupEnv(name); ok {
		return value
	}
	for _, line := range configured {
		if value, ok := strings.CutPrefix(line, name+"="); ok {
			return strings.TrimSuffix(value, "\r")
		}
	}
	return ""
}

// wants reports whether the user asked for the messages of a level.
func (r request) wants(level string) bool {
	return slices.Index(levels, r.level) >= slices.Index(levels, level)
}

func (r request) wantsInfo() bool     { return r.wants("INFO") }
func (r request) wantsWarnings() bool { return r.wants("WARN") }
func (r request) wantsAny() bool      { return r.wants("VERSION") }

// settings gives the level and subsystems that serve both the user and the capture.
func (r request) settings() (level, subsystems string) {
	if !r.wantsInfo() {
		return "INFO", quietSubsystems
	}
	if r.subsystems == "" {
		return r.level, quietSubsystems
	}
	// The capture needs INIT. A list that begins with ^ names the subsystems to leave out.
	list, excluded := strings.CutPrefix(r.subsystems, "^")
	names := slices.DeleteFunc(strings.Split(list, ","), func(name string) bool {
		return name == "" || strings.EqualFold(name, "INIT")
	})
	switch {
	case !excluded:
		return r.level, strings.Join(append(names, "INIT"), ",")
	case len(names) == 0:
		return r.level, "ALL"
	}
	return r.level, "^" + strings.Join(names, ",")
}

// path is the user's file with %h, %p and %% replaced, or empty for standard output.
func (r request) path(host string) string {
	if !r.wantsWarnings() {
		return ""
	}
	return strings.NewReplacer("%%", "%", "%h", host, "%p", strconv.Itoa(os.Getpid())).Replace(r.file)
}
