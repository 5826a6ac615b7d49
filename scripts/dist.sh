#!/usr/bin/env bash
# Builds a tarball and a .deb for each architecture into dist/, with checksums.
# "make dist" runs it; docs/install.md lists what it needs.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

glibc=2.28
declare -A cpu=([amd64]=x86_64 [arm64]=aarch64)
toolchain=${XDG_CACHE_HOME:-$HOME/.cache}/ncclbench/toolchain-glibc-$glibc

fail() {
	echo "make dist: $1" >&2
	exit 1
}

# Fetches compilers that link against the old glibc, once.
fetch_toolchain() {
	[[ -e $toolchain/ready ]] && return
	command -v micromamba >/dev/null || fail "micromamba is needed, to fetch compilers for glibc $glibc"
	echo "fetching compilers for glibc $glibc into $toolchain"
	rm -rf "$toolchain"
	micromamba create -q -y -p "$toolchain" -c conda-forge \
		gcc_impl_linux-{64,aarch64}=15 sysroot_linux-{64,aarch64}="$glibc"
	# They would put their own folder on the search path of all that they link.
	sed -i -E 's/-rpath +[^ }]+//g' "$toolchain"/lib/gcc/*/*/specs
	touch "$toolchain/ready"
}

# Refuses a program that would not start on an old system without NVIDIA's driver.
check_portable() {
	local program=$1 dynamic newest
	newest=$(readelf -W --version-info "$program" | grep -oE 'GLIBC_[0-9.]+' | sort -V | tail -n 1)
	printf '%s\n' "$newest" "GLIBC_$glibc" | sort -VC || fail "$program needs $newest, which is newer than $glibc"
	dynamic=$(readelf -W --dynamic "$program")
	if grep -E 'R(UN)?PATH|BIND_NOW|Flags:.* NOW' <<<"$dynamic"; then
		fail "$program has a search path or binds at start, as shown above; go-nvml needs lazy binding"
	fi
	if grep NEEDED <<<"$dynamic" | grep -vE '\[(lib(c|dl|m|pthread|resolv|rt)\.so|ld-linux)'; then
		fail "$program needs the libraries above, which are not part of glibc"
	fi
	echo "$program needs at most $newest"
}

# stage PROGRAM ROOT PREFIX [VARIABLE=VALUE...] installs the program and its manual under ROOT.
stage() {
	make -s install PROGRAM="$1" DESTDIR="$2" PREFIX="$3" "${@:4}"
	install -D -m 644 -t "$2$3/share/doc/ncclbench/docs" docs/*.md
	install -m 644 README.md "$2$3/share/doc/ncclbench"
}

make_tarball() {
	local program=$1 name=ncclbench-$version-linux-$2
	stage "$program" "$scratch" "/$name"
	tar -C "$scratch" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -cf - "$name" |
		gzip -9n >"dist/$name.tar.gz"
}

make_deb() {
	local program=$1 arch=$2 root=$scratch/deb-$2 size
	stage "$program" "$root" /usr ZSHDIR=/usr/share/zsh/vendor-completions
	size=$(du -sk --apparent-size "$root" | cut -f 1)
	mkdir "$root/DEBIAN"
	cat >"$root/DEBIAN/control" <<-END
		Package: ncclbench
		Version: $version
		Architecture: $arch
		Maintainer: ${MAINTAINER:-The ncclbench project}
		Installed-Size: $size
		Depends: libc6 (>= $glibc)
		Suggests: libnccl2
		Section: devel
		Priority: optional
		Description: measure, validate, compare and diagnose NCCL
		 A benchmark suite that also answers to the names and flags of nccl-tests.
		 It loads the NVIDIA driver, NCCL and MPI at run time.
	END
	dpkg-deb --root-owner-group -Zxz --build "$root" "dist/ncclbench_${version}_$arch.deb" >/dev/null
}

for tool in dpkg-deb readelf; do
	command -v "$tool" >/dev/null || fail "$tool is needed, and is not on the PATH"
done
fetch_toolchain
read -r _ version _ < <(build/ncclbench version)
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
rm -rf dist
mkdir dist

for arch in amd64 arm64; do
	program=build/linux-$arch/ncclbench
	compiler=$toolchain/bin/${cpu[$arch]}-conda-linux-gnu-gcc
	for plugin in "build/linux-$arch"/libnccl-{tuner,profiler}-ncclbench.so; do
		make -s CC="$compiler" "$plugin"
		check_portable "$plugin"
	done
	CGO_ENABLED=1 GOOS=linux GOARCH=$arch CC=$compiler \
		"${GO:-go}" build -trimpath -buildvcs=false -o "$program" \
		-ldflags "-s -X ncclbench/bench/run.commit=${COMMIT:-}" ./cmd/ncclbench
	check_portable "$program"
	make_tarball "$program" "$arch"
	make_deb "$program" "$arch"
done
cd dist
sha256sum -- *.deb *.tar.gz | tee SHA256SUMS
