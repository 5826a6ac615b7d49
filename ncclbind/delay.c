// Launches the kernels of internal/delay, which delay a rank.
#include <sched.h>

#include "core.h"

int nb_prepare_delay(nb_team *t, int blocks_each, size_t bytes) {
  nb_rank *r = t->ranks;
  int multiprocessors;
  TRY(nb_count_multiprocessors(t, &multiprocessors));
  r->delay.blocks = blocks_each * multiprocessors;
  // The crowd takes the null stream, which the checks use anyway: one more stream in use could show in the times.
  if (!r->stream) CUDA(r, cuStreamCreate, &r->delay.stream, NB_STREAM_NON_BLOCKING);
  CUDA(r, cuMemAlloc_v2, &r->delay.memory, bytes);
  return 0;
}

// hold_up keeps one of the rank's streams busy.
static int hold_up(nb_team *t, nb_rank *r, nb_handle stream, uint64_t nanoseconds) {
  void *arguments[] = {&nanoseconds};
  CUDA(r, cuLaunchKernel, r->delay.hold_up, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL);
  return 0;
}

int nb_hold_up(nb_team *t, uint64_t nanoseconds) {
  nb_rank *r = t->ranks;
  CUDA(r, cuCtxSetCurrent, r->context);
  return hold_up(t, r, r->stream, nanoseconds);
}

int nb_crowd(nb_team *t, uint64_t after, uint64_t nanoseconds) {
  nb_rank *r = t->ranks;
  nb_delay *d = &r->delay;
  void *arguments[] = {&nanoseconds, &d->memory};
  CUDA(r, cuCtxSetCurrent, r->context);
  CUDA(r, cuMemsetD8Async, d->memory, 0, d->flag_bytes, d->stream);
  TRY(hold_up(t, r, d->stream, after));
  CUDA(r, cuLaunchKernel, d->crowd, d->blocks, 1, 1, d->threads, 1, 1, 0, d->stream, arguments, NULL);
  return 0;
}

int nb_await_crowds(nb_team *t) {
  EACH_RANK(r) {
    if (!r->delay.memory) continue;
    CUDA(r, cuCtxSetCurrent, r->context);
    int status;
    while ((status = t->cuda->cuStreamQuery(r->delay.stream)) == NB_CUDA_NOT_READY) sched_yield();
    if (status) return nb_cuda_failed(t, r, "cuStreamQuery", status);
  }
  return 0;
}

int nb_release_delay(nb_team *t, nb_rank *r) {
  if (r->delay.memory) CUDA(r, cuMemFree_v2, r->delay.memory);
  if (r->delay.stream) CUDA(r, cuStreamDestroy_v2, r->delay.stream);
  return 0;
}
