#!/bin/sh
# Compiles direct.cu to PTX, for "make ptx". It needs clang 14, and no CUDA toolkit.
set -e

# compile writes the PTX of one of the source's lists of kernels. sm_70 brought the loads and stores of the barrier.
# Unrolling is left to the driver, which keeps the PTX small.
compile() {
	echo '// Code generated from direct.cu by go generate. DO NOT EDIT.'
	clang-14 -x cuda --cuda-device-only -nocudainc -nocudalib --cuda-path=/nonexistent --cuda-gpu-arch=sm_70 \
		-O3 -mllvm -unroll-runtime=false -Wall -Wextra -Werror -fno-ident -DKERNELS="$1" -S -o - direct.cu
}

compile PEER_KERNELS >direct.tmp
mv direct.tmp peers.ptx

# Multimem needs PTX 8.1 and sm_90, which clang 14 does not know. Its instructions are inline assembly, so only the
# head has to change.
compile MULTIMEM_KERNELS >direct.tmp
sed -e 's/^\.version .*/.version 8.1/' -e 's/^\.target .*/.target sm_90/' direct.tmp >multimem.ptx
rm direct.tmp
