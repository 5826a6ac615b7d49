// Loads the kernels that stand in for NCCL's calls. batch.c launches them.
#include <limits.h>

#include "core.h"

// CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT.
enum { ATTRIBUTE_MULTIPROCESSORS = 16 };
// CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK and CU_FUNC_ATTRIBUTE_NUM_REGS.
enum { FUNCTION_MOST_THREADS = 0, FUNCTION_REGISTERS = 4 };

int nb_load_module(nb_team *t, const void *image, nb_handle *module) {
  nb_rank *r = t->ranks;
  if (r->kernel_module_count == NB_MOST_MODULES) return nb_fail_team(t, "too many modules of kernels are loaded");
  CUDA(r, cuCtxSetCurrent, r->context);
  CUDA(r, cuModuleLoadData, module, image);
  r->kernel_modules[r->kernel_module_count++] = *module;
  return 0;
}

int nb_find_function(nb_team *t, nb_handle module, const char *name, nb_handle *function) {
  nb_rank *r = t->ranks;
  CUDA(r, cuCtxSetCurrent, r->context);
  CUDA(r, cuModuleGetFunction, function, module, name);
  return 0;
}

int nb_count_multiprocessors(nb_team *t, int *count) {
  nb_rank *r = t->ranks;
  int device;
  CUDA(r, cuCtxSetCurrent, r->context);
  CUDA(r, cuDeviceGet, &device, r->ordinal);
  CUDA(r, cuDeviceGetAttribute, count, ATTRIBUTE_MULTIPROCESSORS, device);
  return 0;
}

int nb_limits_of(nb_team *t, nb_handle function, nb_limits *limits) {
  nb_rank *r = t->ranks;
  CUDA(r, cuCtxSetCurrent, r->context);
  CUDA(r, cuFuncGetAttribute, &limits->threads, FUNCTION_MOST_THREADS, function);
  CUDA(r, cuFuncGetAttribute, &limits->registers, FUNCTION_REGISTERS, function);
  return 0;
}

int nb_resident_blocks(nb_team *t, const nb_kernel *k, int *blocks) {
  nb_rank *r = t->ranks;
  int multiprocessors;
  TRY(nb_count_multiprocessors(t, &multiprocessors));
  *blocks = INT_MAX;
  for (int type = 0; type < NB_TYPES; type++) {
    int on_each;
    if (!k->functions[type]) continue;
    CUDA(r, cuOccupancyMaxActiveBlocksPerMultiprocessor, &on_each, k->functions[type], NB_KERNEL_THREADS, 0);
    if (on_each * multiprocessors < *blocks) *blocks = on_each * multiprocessors;
  }
  return 0;
}
