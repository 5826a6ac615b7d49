// Finds out and makes what the built-in kernels need: the addresses of the peers' windows, and their barrier.
#include "core.h"

// CU_MEMHOSTALLOC_PORTABLE and CU_MEMHOSTALLOC_DEVICEMAP.
enum { FOR_ALL_CONTEXTS = 1, FOR_KERNELS = 2 };

int nb_peer_addresses(nb_team *t, nb_handle window, int ranks, nb_address *addresses) {
  nb_rank *r = t->ranks;
  CUDA(r, cuCtxSetCurrent, r->context);
  for (int peer = 0; peer < ranks; peer++) NCCL(r, ncclGetPeerDevicePointer, window, 0, peer, &addresses[peer]);
  return 0;
}

int nb_has_multimem(nb_team *t, int *supported) {
  nb_rank *r = t->ranks;
  nb_properties properties = {.size = sizeof properties, .magic = NB_NCCL_MAGIC, .version = NB_PROPERTIES_VERSION};
  CUDA(r, cuCtxSetCurrent, r->context);
  NCCL(r, ncclCommQueryProperties, r->comm, &properties);
  *supported = properties.multimem;
  return 0;
}

int nb_multimem_address(nb_team *t, nb_handle window, nb_address *address) {
  nb_rank *r = t->ranks;
  CUDA(r, cuCtxSetCurrent, r->context);
  NCCL(r, ncclGetLsaMultimemDevicePointer, window, 0, address);
  return *address ? 0 : nb_fail_team(t, "NCCL offers multimem, but gave no address for it");
}

int nb_make_barrier(nb_team *t, size_t bytes, int **aborted) {
  EACH_RANK(r) {
    CUDA(r, cuCtxSetCurrent, r->context);
    NCCL(r, ncclMemAlloc, &r->barrier, bytes);
    CUDA(r, cuMemsetD8Async, r->barrier, 0, bytes, r->stream);
  }
  // The flag is never freed, since another thread may set it at any time.
  CUDA(NULL, cuMemHostAlloc, (void **)aborted, sizeof **aborted, FOR_ALL_CONTEXTS | FOR_KERNELS);
  **aborted = 0;
  // Registering is collective, so no rank can arrive at a peer whose zeros are still to be written.
  TRY(nb_wait(t));
  NCCL(NULL, ncclGroupStart, );
  EACH_RANK(r) {
    CUDA(r, cuCtxSetCurrent, r->context);
    NCCL(r, ncclCommWindowRegister, r->comm, r->barrier, bytes, &r->barrier_window, NB_WINDOW_SYMMETRIC);
  }
  NCCL(NULL, ncclGroupEnd, );
  return 0;
}
