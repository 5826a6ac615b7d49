// Creates and destroys contexts, communicators and buffers.
#include <limits.h>

#include "core.h"

// Values of CUdevice_attribute.
enum {
  ATTRIBUTE_INTEGRATED = 18,
  ATTRIBUTE_BUS = 33,
  ATTRIBUTE_SLOT = 34,
  ATTRIBUTE_DOMAIN = 50,
  ATTRIBUTE_MAJOR = 75,
  ATTRIBUTE_MINOR = 76,
};
// This is results.RegisterSymmetric. Any other registration but 0 is local.
enum { REGISTER_WINDOW = 2 };

int nb_start_driver(nb_team *t, int *version, int *devices) {
  CUDA(NULL, cuDriverGetVersion, version);
  CUDA(NULL, cuInit, 0);
  CUDA(NULL, cuDeviceGetCount, devices);
  return 0;
}

int nb_describe(nb_team *t, int ordinal, nb_device *d) {
  int device;
  CUDA(NULL, cuDeviceGet, &device, ordinal);
  CUDA(NULL, cuDeviceGetName, d->name, sizeof d->name, device);
  // Only the newer call tells the MIG instances of one GPU apart.
  if (t->cuda->cuDeviceGetUuid_v2) CUDA(NULL, cuDeviceGetUuid_v2, d->uuid, device);
  else CUDA(NULL, cuDeviceGetUuid, d->uuid, device);
  CUDA(NULL, cuDeviceGetAttribute, &d->domain, ATTRIBUTE_DOMAIN, device);
  CUDA(NULL, cuDeviceGetAttribute, &d->bus, ATTRIBUTE_BUS, device);
  CUDA(NULL, cuDeviceGetAttribute, &d->slot, ATTRIBUTE_SLOT, device);
  CUDA(NULL, cuDeviceGetAttribute, &d->major, ATTRIBUTE_MAJOR, device);
  CUDA(NULL, cuDeviceGetAttribute, &d->minor, ATTRIBUTE_MINOR, device);
  CUDA(NULL, cuDeviceGetAttribute, &d->integrated, ATTRIBUTE_INTEGRATED, device);
  return 0;
}

int nb_new_id(nb_team *t, nb_unique_id *id) {
  // NCCL starts the CUDA runtime, which would otherwise settle on device 0.
  CUDA(t->ranks, cuCtxSetCurrent, t->ranks->context);
  NCCL(NULL, ncclGetUniqueId, id);
  return 0;
}

int nb_attach(nb_team *t, int null_stream) {
  EACH_RANK(r) {
    int device;
    CUDA(r, cuDeviceGet, &device, r->ordinal);
    CUDA(r, cuDevicePrimaryCtxRetain, &r->context, device);
    CUDA(r, cuCtxSetCurrent, r->context);
    if (!null_stream) CUDA(r, cuStreamCreate, &r->stream, NB_STREAM_NON_BLOCKING);
  }
  return 0;
}

int nb_load_kernel(nb_team *t, const char *ptx, int index, const char *name) {
  nb_rank *r = t->ranks;
  CUDA(r, cuCtxSetCurrent, r->context);
  if (!r->module) CUDA(r, cuModuleLoadData, &r->module, ptx);
  CUDA(r, cuModuleGetFunction, &r->kernels[index], r->module, name);
  return 0;
}

nb_config nb_config_for(const nb_group *g) {
  const int unset = INT_MIN; // NCCL_CONFIG_UNDEF_INT
  return (nb_config){
      .size = sizeof(nb_config),
      .magic = NB_NCCL_MAGIC,
      .version = g->version,

      .split_share = g->share ? 1 : unset,
      .shrink_share = g->share ? 1 : unset,
      .rma_contexts = g->contexts ? g->contexts : unset,
      .rma_signals = g->contexts ? g->contexts : unset,
      .cta_policy = g->cta_policy < 0 ? unset : g->cta_policy,
      .max_p2p_peers = g->peers < 0 ? unset : g->peers,
      .nvlink_centric_sched = g->nvlink_centric ? 1 : unset,

      .blocking = unset,
      .cga_cluster_size = unset,
      .min_ctas = unset,
      .max_ctas = unset,
      .traffic_class = unset,
      .collnet_enable = unset,
      .nvls_ctas = unset,
      .channels_per_net_peer = unset,
      .graph_usage_mode = unset,
      .graph_stream_ordering = unset,
      .launch_order_implicit = unset,
  };
}

int nb_connect(nb_team *t, const nb_group *g) {
  nb_config config = nb_config_for(g);
  NCCL(NULL, ncclGroupStart, );
  EACH_RANK(r) {
    CUDA(r, cuCtxSetCurrent, r->context);
    if (g->version) NCCL(r, ncclCommInitRankConfig, &r->comm, g->ranks, g->id, r->rank, &config);
    else NCCL(r, ncclCommInitRank, &r->comm, g->ranks, g->id, r->rank);
  }
  // The work happens at the end of the group, but a failure is named for the call that the user knows.
  int status = t->nccl->ncclGroupEnd();
  if (status == 0) return 0;
  // NCCL may have freed the communicators already.
  EACH_RANK(r) r->comm = NULL;
  return nb_nccl_failed(t, NULL, "ncclCommInitRank", status);
}

int nb_split(nb_team *t, const int *colours_and_keys) {
  NCCL(NULL, ncclGroupStart, );
  EACH_RANK(r) {
    CUDA(r, cuCtxSetCurrent, r->context);
    int colour = colours_and_keys[0], key = colours_and_keys[1];
    NCCL(r, ncclCommSplit, r->comm, colour, key, &r->splits[r->split_count], NULL);
    colours_and_keys += 2;
  }
  int status = t->nccl->ncclGroupEnd();
  if (status) return nb_nccl_failed(t, NULL, "ncclCommSplit", status);
  EACH_RANK(r) r->split_count++;
  return 0;
}

int nb_free_memory(nb_team *t, size_t *bytes) {
  EACH_RANK(r) {
    size_t total;
    CUDA(r, cuCtxSetCurrent, r->context);
    CUDA(r, cuMemGetInfo_v2, bytes++, &total);
  }
  return 0;
}

// nccl_allocates reports whether a rank's buffers come from ncclMemAlloc, as nccl-tests' buffers do.
static int nccl_allocates(const nb_team *t, const nb_rank *r) {
  return !r->plain_buffers && t->nccl->ncclMemAlloc && t->nccl->ncclMemFree;
}

int nb_allocate(nb_team *t, const size_t bytes[2], int ranks) {
  // After the tally comes room for align in batch.c: one float padded to four, and a float for each rank.
  size_t scratch = NB_TALLY_BYTES + ((size_t)ranks + 4) * sizeof(float);
  EACH_RANK(r) {
    CUDA(r, cuCtxSetCurrent, r->context);
    // Where the buffers lie shows in large copies' times. The times are closest to
    // nccl-tests' with the output first, then the input, and the scratch memory last.
    for (int i = 1; i >= 0; i--) {
      if (nccl_allocates(t, r)) NCCL(r, ncclMemAlloc, &r->buffers[i], bytes[i]);
      else CUDA(r, cuMemAlloc_v2, &r->buffers[i], bytes[i]);
    }
    CUDA(r, cuMemAlloc_v2, &r->scratch, scratch);
    CUDA(r, cuMemsetD8Async, r->scratch, 0, scratch, r->stream);
  }
  return 0;
}

int nb_register(nb_team *t, const size_t bytes[2], int registration) {
  if (!registration) return 0;
  NCCL(NULL, ncclGroupStart, );
  EACH_RANK(r) {
    CUDA(r, cuCtxSetCurrent, r->context);
    for (int i = 0; i < 2; i++) {
      if (registration == REGISTER_WINDOW) {
        NCCL(r, ncclCommWindowRegister, r->comm, r->buffers[i], bytes[i], &r->registrations[i], NB_WINDOW_SYMMETRIC);
      } else {
        NCCL(r, ncclCommRegister, r->comm, r->buffers[i], bytes[i], &r->registrations[i]);
      }
    }
  }
  NCCL(NULL, ncclGroupEnd, );
  return 0;
}

// release_rank frees all that a rank holds on its GPU but the context, which the whole process shares.
static int release_rank(nb_team *t, nb_rank *r) {
  if (!r->context) return 0;
  CUDA(r, cuCtxSetCurrent, r->context);
  for (int i = 1; i >= 0 && r->buffers[i]; i--) {
    if (nccl_allocates(t, r)) NCCL(r, ncclMemFree, r->buffers[i]);
    else CUDA(r, cuMemFree_v2, r->buffers[i]);
  }
  if (r->barrier) NCCL(r, ncclMemFree, r->barrier);
  TRY(nb_release_load(t, r));
  TRY(nb_release_delay(t, r));
  if (r->scratch) CUDA(r, cuMemFree_v2, r->scratch);
  if (r->tallies) CUDA(r, cuMemFree_v2, r->tallies);
  for (size_t i = 0; i < r->event_count; i++) CUDA(r, cuEventDestroy_v2, r->events[i]);
  free(r->events);
  if (r->module) CUDA(r, cuModuleUnload, r->module);
  for (int i = 0; i < r->kernel_module_count; i++) CUDA(r, cuModuleUnload, r->kernel_modules[i]);
  if (r->stream) CUDA(r, cuStreamDestroy_v2, r->stream);
  r->context = NULL;
  return 0;
}

int nb_disconnect(nb_team *t, int registration) {
  // The newest split goes first, on all ranks, and the parent last.
  while (t->ranks->split_count) {
    EACH_RANK(r) {
      nb_handle comm = r->splits[--r->split_count];
      CUDA(r, cuCtxSetCurrent, r->context);
      if (comm) NCCL(r, ncclCommDestroy, comm);
    }
  }
  EACH_RANK(r) {
    if (!r->comm) continue;
    CUDA(r, cuCtxSetCurrent, r->context);
    if (r->device_comm) NCCL(r, ncclDevCommDestroy, r->comm, r->device_comm);
    r->device_comm = NULL;
    for (int i = 0; i < 2; i++) {
      if (!r->registrations[i]) continue;
      if (registration == REGISTER_WINDOW) NCCL(r, ncclCommWindowDeregister, r->comm, r->registrations[i]);
      else NCCL(r, ncclCommDeregister, r->comm, r->registrations[i]);
      r->registrations[i] = NULL;
    }
    if (r->barrier_window) NCCL(r, ncclCommWindowDeregister, r->comm, r->barrier_window);
    r->barrier_window = NULL;
    // The handle is dropped first, so that a failure here does not lead to an abort of freed memory.
    nb_handle comm = r->comm;
    r->comm = NULL;
    NCCL(r, ncclCommDestroy, comm);
  }
  return 0;
}

int nb_release(nb_team *t) {
  EACH_RANK(r) TRY(release_rank(t, r));
  return 0;
}

void nb_abort(nb_team *t) {
  EACH_RANK(r) {
    while (r->split_count) {
      nb_handle comm = r->splits[--r->split_count];
      if (comm) t->nccl->ncclCommAbort(comm);
    }
    if (r->comm) t->nccl->ncclCommAbort(r->comm);
    r->comm = NULL;
  }
}
