// Launches the kernels that fill and check, and clears and reads their tallies.
#include "core.h"

int nb_launch(nb_team *t, nb_handle stream, int kernel, unsigned blocks, unsigned threads, void *task) {
  nb_rank *r = t->ranks;
  CUDA(r, cuCtxSetCurrent, r->context);
  CUDA(r, cuLaunchKernel, r->kernels[kernel], blocks, 1, 1, threads, 1, 1, 0, stream, &task, NULL);
  return 0;
}

int nb_zero(nb_team *t, nb_address at, size_t bytes) {
  nb_rank *r = t->ranks;
  CUDA(r, cuCtxSetCurrent, r->context);
  CUDA(r, cuMemsetD8Async, at, 0, bytes, NULL);
  return 0;
}

int nb_clear_tallies(nb_team *t, size_t bytes) {
  EACH_RANK(r) {
    CUDA(r, cuCtxSetCurrent, r->context);
    if (bytes > r->tally_bytes) {
      // Twice the room is taken, so that a slightly longer stream needs no new allocation.
      if (r->tallies) CUDA(r, cuMemFree_v2, r->tallies);
      r->tally_bytes = 0;
      r->tallies = 0;
      CUDA(r, cuMemAlloc_v2, &r->tallies, 2 * bytes);
      r->tally_bytes = 2 * bytes;
    }
    CUDA(r, cuMemsetD8Async, r->tallies, 0, bytes, r->stream);
  }
  return 0;
}

int nb_read(nb_team *t, void *to, nb_address from, size_t bytes) {
  nb_rank *r = t->ranks;
  CUDA(r, cuCtxSetCurrent, r->context);
  CUDA(r, cuMemcpyDtoH_v2, to, from, bytes);
  return 0;
}
