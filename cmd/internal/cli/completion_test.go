package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const bashCompletion = "/usr/share/bash-completion/bash_completion"

// shellDrivers load the script $1, and print what the shell offers at the end of the line $2.
var shellDrivers = map[string][]string{
	"bash": {"--norc", "-c", `source ` + bashCompletion + `; source "$1"
		type() { echo builtin; }
		compopt() { [[ $* == '+o default' ]] && files=; }
		COMP_LINE=$2 COMP_POINT=${#2} files=yes
		read -ra COMP_WORDS <<<"${2//=/ = }"
		[[ $2 == *' ' ]] && COMP_WORDS+=('')
		COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
		complete -p "${COMP_WORDS[0]##*/}" >/dev/null && _ncclbench "${COMP_WORDS[0]}"
		[[ $files && ! $COMPREPLY ]] && compgen -f -- "${COMP_WORDS[-1]}"
		printf '%s\n' "${COMPREPLY[@]%% *}"`, "bash"},
	"fish": {"--no-config", "-c", `source $argv[1]; complete -C $argv[2] | cut -f1`},
	// zsh completes only on a terminal. There, ^B inserts every match and ^A saves the line's words.
	"zsh": {"-f", "-c", `zmodload zsh/zpty
		export script=$1
		zpty shell zsh -f -i
		zpty -w shell 'autoload -U compinit; compinit -u -d dump; source $script; bindkey -e'
		zpty -w shell 'zle -C all complete-word _generic; zstyle ":completion:all:*" completer _all_matches _complete'
		zpty -w shell 'zstyle ":completion:all:*" insert true; save() { print -rl -- ${(z)BUFFER} >line; exit }'
		zpty -w shell 'zle -N save; bindkey "^B" all "^A" save; PS1=REA; PS1+=DY'
		zpty -r shell _ '*READY*'
		zpty -w -n shell "$2"$'\C-b\C-a'
		zpty -r shell >/dev/null
		typed=(${(z):-$2.})
		tail -n +$#typed line`, "zsh"},
}

func TestCompletionInRealShells(t *testing.T) {
	// Shells differ in whether they repeat the flag, and add a suffix that the next key removes.
	ignored := strings.NewReplacer("--datatype=", "", `\,`, ",", ",\n", "\n", "=\n", "\n")
	for shell, driver := range shellDrivers {
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				t.Skipf("%s is not installed", shell)
			}
			if _, err := os.Stat(bashCompletion); err != nil && shell == "bash" {
				t.Skip("bash-completion is not installed")
			}
			t.Parallel()
			dir := t.TempDir()
			script, err := exec.Command("ncclbench", "completion", shell).Output()
			if err != nil {
				t.Fatal(err)
			}
			// fish completes only programs that exist. These stand for the real nccl-tests, which must not be run.
			foreign := []byte("#!/bin/sh\necho ran\n")
			for name, text := range map[string][]byte{"script": script, "old.json": nil, "gather_perf": foreign, "all_reduce_perf_mpi": foreign} {
				if err := os.WriteFile(filepath.Join(dir, name), text, 0o755); err != nil {
					t.Fatal(err)
				}
			}
			for _, c := range []struct{ line, want string }{
				{"ncclbench r", "record replay report run"},
				{"ncclbench help rep", "replay report"},
				{"ncclbench run red", "reduce reducescatter"},
				{"ncclbench run gather,allr", "gather,allreduce"},
				{"ncclbench run gather --sh", "--share-gpu --show-algo"},
				{"ncclbench run --share-gpu g", "gather"},
				{"ncclbench run gather -d u", "uint32 uint64 uint8"},
				{"ncclbench run gather --datatype=half,fl", "half,float"},
				{"ncclbench run gather -n ", ""},
				{"ncclbench run gather --save ol", "old.json"},
				{"ncclbench report ol", "old.json"},
				{"./gather_perf --it", "--iters"},
				{"all_reduce_perf_mpi -d h", "half"},
				{"all_reduce_perf_mpi --save ol", "old.json"},
				{"ncclbench completion f", "fish"},
			} {
				cmd := exec.Command(shell, slices.Concat(driver, []string{"./script", c.line})...)
				cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "TERM=xterm", "PATH=" + dir + ":" + os.Getenv("PATH")}
				out, err := cmd.CombinedOutput()
				offered := strings.Fields(ignored.Replace(string(out)))
				slices.Sort(offered)
				if got := strings.Join(slices.Compact(offered), " "); err != nil || got != c.want {
					t.Errorf("after %q: offered %q (%v), want %q", c.line, got, err, c.want)
				}
			}
		})
	}
}
