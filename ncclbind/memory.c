// Reads and writes the device memory of a team's first rank.
#include "core.h"

int nb_launch(nb_team *t, nb_handle stream, int kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block, void *task) {
  nb_rank *r = t->ranks;
  CUDA(r, cuCtxSetCurrent, r->context);
  CUDA(r, cuLaunchKernel, r->kernels[kernel], grid_x, grid_y, grid_z, block, 1, 1, 0, stream, &task, NULL);
  return 0;
}

// nb_zero and nb_read work on the null stream.
int nb_zero(nb_team *t, nb_address at, size_t bytes) {
  nb_rank *r = t->ranks;
  CUDA(r, cuCtxSetCurrent, r->context);
  CUDA(r, cuMemsetD8Async, at, 0, bytes, NULL);
  return 0;
}

// nb_clear_tallies gives each of the team's ranks so many bytes of zeroed tallies, in stream order.
int nb_clear_tallies(nb_team *t, size_t bytes) {
  EACH_RANK(r) {
    CUDA(r, cuCtxSetCurrent, r->context);
    if (bytes > r->tally_bytes) {
      if (r->tallies) CUDA(r, cuMemFree_v2, r->tallies);
      r->tallies = r->tally_bytes = 0;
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
