#!/usr/bin/env bash
# Fails if the exported Go API has changed in a way that breaks programs written
# for the last release. It needs apidiff (golang.org/x/exp) and git's history.
set -euo pipefail
cd "$(dirname "$0")/.."

released=${1:-66db309}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# apidiff names on standard error every internal package that it passes over.
quietly() { "$@" 2>"$scratch/log" || { cat "$scratch/log" >&2 && exit 2; }; }

mkdir "$scratch/released"
git archive "$released" | tar -x -C "$scratch/released"
(cd "$scratch/released" && quietly apidiff -m -w "$scratch/released.api" ncclbench)
quietly apidiff -m -incompatible "$scratch/released.api" ncclbench >"$scratch/breaks"
if [[ -s $scratch/breaks ]]; then
	cat "$scratch/breaks"
	echo "these changes break programs written for $released" >&2
	exit 1
fi
echo "the API of $released holds"
