// Compute that runs beside NCCL, on a stream of its own.
#include <stdio.h>

#include "core.h"

// CUBLAS_COMPUTE_64F, CUBLAS_GEMM_DEFAULT and CUBLAS_OP_N.
enum { COMPUTE_64F = 70, DEFAULT_ALGORITHM = -1, NOT_TRANSPOSED = 0 };

static int blas_failed(nb_team *t, const nb_rank *r, const char *call, int status) {
  snprintf(t->failure, sizeof t->failure,
           "%s failed with cuBLAS's status %d; this cuBLAS may not suit the driver, the GPU or the type", call, status);
  t->culprit = (int)(r - t->ranks);
  return -1;
}

// BLAS is like CUDA in core.h, for a call of cuBLAS.
#define BLAS(r, call, ...)                                 \
  do {                                                     \
    int status_ = r->load.blas->call(__VA_ARGS__);         \
    if (status_) return blas_failed(t, r, #call, status_); \
  } while (0)

int nb_prepare_loads(nb_team *t) {
  EACH_RANK(r) {
    nb_load *l = &r->load;
    CUDA(r, cuCtxSetCurrent, r->context);
    CUDA(r, cuStreamCreate, &l->stream, NB_STREAM_NON_BLOCKING);
    CUDA(r, cuMemAlloc_v2, &l->memory, l->bytes[0] + l->bytes[1] + l->bytes[2]);
    if (!l->blas) continue;
    BLAS(r, cublasCreate_v2, &l->handle);
    BLAS(r, cublasSetStream_v2, l->handle, l->stream);
  }
  return 0;
}

// enqueue_load puts one gemm or copy on the stream of a rank's load.
static int enqueue_load(nb_team *t, nb_rank *r) {
  // A gemm computes one * a * b + zero * c, with the two scalars in the precision of its arithmetic.
  static const float floats[] = {1, 0};
  static const double doubles[] = {1, 0};
  const nb_load *l = &r->load;
  nb_address a = l->memory, b = a + l->bytes[0], c = b + l->bytes[1];
  const void *one = floats, *zero = floats + 1;
  if (l->compute == COMPUTE_64F) {
    one = doubles;
    zero = doubles + 1;
  }
  if (l->blas) {
    // cuBLAS stores matrices by columns, so the product of matrices stored by rows has its factors swapped.
    BLAS(r, cublasGemmEx, l->handle, NOT_TRANSPOSED, NOT_TRANSPOSED, l->n, l->m, l->k, one, b, l->type, l->n, a,
         l->type, l->k, zero, c, l->type, l->n, l->compute, DEFAULT_ALGORITHM);
  } else {
    CUDA(r, cuMemcpyDtoDAsync_v2, c, a, l->bytes[0], l->stream);
  }
  return 0;
}

int nb_enqueue_loads(nb_team *t, int64_t count) {
  for (; count > 0; count--) {
    EACH_RANK(r) {
      if (t->count > 1) CUDA(r, cuCtxSetCurrent, r->context);
      TRY(enqueue_load(t, r));
      r->load_end = -1; // now awaited
    }
  }
  return 0;
}

int nb_release_load(nb_team *t, nb_rank *r) {
  if (r->load.handle) BLAS(r, cublasDestroy_v2, r->load.handle);
  if (r->load.memory) CUDA(r, cuMemFree_v2, r->load.memory);
  if (r->load.stream) CUDA(r, cuStreamDestroy_v2, r->load.stream);
  return 0;
}
