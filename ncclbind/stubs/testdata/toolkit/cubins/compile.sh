#!/bin/sh
# Makes the cubins in this folder. It needs nvcc, so they are checked in; they came from nvcc 13.0.
set -e
for name in template compiled plain by_pointer none several multimem networked listed unversioned; do
	nvcc -cubin -arch=sm_90 "-D${name}_" kernels.cu -o "$name.cubin"
done
