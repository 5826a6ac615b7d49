# Building takes Go and a C compiler: CUDA, NCCL and MPI are loaded at run time.

GO        ?= go
PREFIX    ?= /usr/local
TESTFLAGS ?=
# Where zsh looks for completions; under /usr, Debian's looks in vendor-completions.
ZSHDIR    ?= $(PREFIX)/share/zsh/site-functions

# The program makes these links itself, so only a recipe can list them.
NAMES       = $$(cd build && echo *_perf *_perf_mpi)
COMPLETIONS := $(addprefix build/completion.,bash fish zsh)
# The program that install copies. dist names one that it has cross-compiled.
PROGRAM     := build/ncclbench
TUNER       := libnccl-tuner-ncclbench.so
RECORDER    := libnccl-profiler-ncclbench.so
PLUGINS     := $(TUNER) $(RECORDER)

COMMIT := $(shell git describe --always --dirty --abbrev=12 --exclude='*' 2>/dev/null)
# Listing the sources lets "sudo make install" work where root has no Go. Folders
# show a deleted file, and git's log of HEAD shows a new commit.
SOURCES := Makefile go.mod go.sum $(wildcard $(shell git rev-parse --git-path logs/HEAD 2>/dev/null)) \
	$(shell find $(wildcard cmd bench launcher ncclbind results) -name testdata -prune -o ! -name '* *' -print)

export CGO_ENABLED := 1

.PHONY: all run test test-gpu race lint install uninstall dist ptx clean
.DELETE_ON_ERROR:

all: build/ncclbench $(addprefix build/,$(PLUGINS)) build/man/ncclbench.1 $(COMPLETIONS)

build/ncclbench: $(SOURCES)
	@command -v $(GO) >/dev/null || { echo "Go is not on the PATH: install it, or name it with GO=/path/to/go" >&2; exit 1; }
	$(GO) build -buildvcs=false -ldflags '-X ncclbench/bench/run.commit=$(COMMIT)' -o $@ ./cmd/ncclbench

COMPILE_PLUGIN = $(CC) -shared -fPIC -O2 -Wall -Wextra -s -o $@ $(filter %.c,$^)

%/$(TUNER): ncclbind/plugin/tuner/src/plugin.c
	@mkdir -p $(@D)
	$(COMPILE_PLUGIN)

# NCCL closes the recorder with the last communicator, while its thread goes on: hence nodelete.
%/$(RECORDER): $(wildcard ncclbind/plugin/recorder/src/*.[ch])
	@mkdir -p $(@D)
	$(COMPILE_PLUGIN) -pthread -ldl -Wl,-z,nodelete

build/man/ncclbench.1: build/ncclbench
	@$< unpack build

build/%_perf build/%_perf_mpi: build/ncclbench
	@$< unpack build && test -e $@

build/completion.%: build/ncclbench
	@$< completion $* >$@

# Any trace of a driver means the GPUs, so that a broken driver fails and does not pass on the CPU.
run: all
	@if [ -e /proc/driver/nvidia ] || [ -e /dev/nvidiactl ] || command -v nvidia-smi >/dev/null || \
		PATH="$$PATH:/sbin" ldconfig -p 2>/dev/null | grep -q 'libcuda\.so\.1'; then \
		flags='-e 128M -f 2 --procs gpus'; \
	else \
		echo 'This machine has no NVIDIA driver, so this run uses the CPU backend and does not measure NCCL.' >&2; \
		flags='-e 8M -f 2 --backend host -g 2'; \
	fi; \
	echo "build/ncclbench run allreduce -b 8 $$flags" >&2; \
	exec build/ncclbench run allreduce -b 8 $$flags

# The tests start hundreds of processes, and the race detector would hold each for a second at its exit.
test race: export GORACE ?= atexit_sleep_ms=0
test:
	$(GO) test -timeout 30m $(TESTFLAGS) ./...

# The packages take turns, so that neither disturbs the other's GPUs.
test-gpu:
	$(GO) test -p 1 -count 1 -timeout 30m -v -run GPU ./ncclbind ./cmd/internal/cli

# The detector is slow, so of the program's scripts it runs only those with workers, threads or stops.
race:
	$(GO) test -race ./bench ./bench/run ./bench/experiment/... ./bench/tune/... ./launcher ./launcher/internal/... ./ncclbind/... ./cmd/internal/command/... ./cmd/internal/console ./cmd/internal/files -skip 'Cluster|AnotherModule|Every.*Validates'
	$(GO) test -race ./cmd/internal/cli -run 'Worker|EachSignalOnce|KillAfter|(Scripts|OnStandIns)/^(accept|burn|explain_jobs|graphs|killed_early|locate|run_faults|stopped|stopped_early|workers)$$'

lint:
	$(GO) vet ./...
	golangci-lint run ./...
	@! $(GO) list -f '{{if .CgoFiles}}{{.ImportPath}} uses cgo, which belongs in ncclbind{{end}}' ./bench/... ./cmd/... ./results/... | grep .
	git grep -lzE '^#!.*[/ ](ba)?sh$$' -- .ci scripts ncclbind | xargs -0 shellcheck
	git ls-files -z '*.py' | xargs -0 ruff check --no-cache

BINDIR  = $(DESTDIR)$(PREFIX)/bin
LIBDIR  = $(DESTDIR)$(PREFIX)/lib/ncclbench
BASHDIR = $(DESTDIR)$(PREFIX)/share/bash-completion/completions
MANDIR  = $(DESTDIR)$(PREFIX)/share/man/man1
FISHDIR = $(DESTDIR)$(PREFIX)/share/fish/vendor_completions.d

# bash and fish load a completion by the command's name, so each name gets a link.
install: all
	install -D -m 755 $(PROGRAM) "$(BINDIR)/ncclbench"
	install -D -m 644 -t "$(LIBDIR)" $(addprefix $(dir $(PROGRAM)),$(PLUGINS))
	install -D -m 644 -t "$(MANDIR)" build/man/*.1
	install -D -m 644 build/completion.bash "$(BASHDIR)/ncclbench"
	install -D -m 644 build/completion.fish "$(FISHDIR)/ncclbench.fish"
	install -D -m 644 build/completion.zsh "$(DESTDIR)$(ZSHDIR)/_ncclbench"
	@for name in $(NAMES); do \
		if [ -e "$(BINDIR)/$$name" ] && [ "$$(readlink "$(BINDIR)/$$name")" != ncclbench ]; then \
			echo "kept $(BINDIR)/$$name, which is another program: remove it and install again to replace it" >&2; \
			continue; \
		fi; \
		ln -sf ncclbench "$(BINDIR)/$$name" && \
		ln -sf ncclbench "$(BASHDIR)/$$name" && \
		ln -sf ncclbench.fish "$(FISHDIR)/$$name.fish" || exit; \
	done

uninstall:
	@for link in "$(BINDIR)"/*_perf "$(BINDIR)"/*_perf_mpi; do \
		name=$${link##*/}; \
		[ "$$(readlink "$(BINDIR)/$$name")" != ncclbench ] || \
		rm -f "$(BINDIR)/$$name" "$(BASHDIR)/$$name" "$(FISHDIR)/$$name.fish" || exit; \
	done
	rm -f "$(BINDIR)/ncclbench" $(PLUGINS:%="$(LIBDIR)/%") "$(BASHDIR)/ncclbench" "$(FISHDIR)/ncclbench.fish" "$(DESTDIR)$(ZSHDIR)/_ncclbench" "$(MANDIR)"/ncclbench*.1

dist: all
	GO='$(GO)' COMMIT='$(COMMIT)' scripts/dist.sh

# Compiles the GPU kernels again. It needs clang, and no CUDA toolkit.
ptx:
	$(GO) generate ./ncclbind/...

clean:
	rm -rf build dist
