#!/bin/sh
# Compiles delay.cu to delay.ptx, for "make ptx". It needs clang 14, and no CUDA toolkit.
set -e
{
	echo '// Code generated from delay.cu by go generate. DO NOT EDIT.'
	clang-14 -x cuda --cuda-device-only -nocudainc -nocudalib --cuda-path=/nonexistent --cuda-gpu-arch=sm_70 \
		-O3 -Wall -Wextra -Werror -fno-ident -S -o - delay.cu
} >delay.tmp
mv delay.tmp delay.ptx
