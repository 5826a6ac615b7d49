// The stand-in nvcc compiles nothing, so this header declares nothing.
#include "nccl.h"
