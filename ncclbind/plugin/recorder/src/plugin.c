// What NCCL calls. Each version of the interface is exported by itself, since NCCL's adapters lose fields. Every
// function reports success, whatever happens: the job must run on.
//
// The library needs only the C library, and must stay loaded after NCCL closes it, for the sake of its thread:
//
//   cc -shared -fPIC -O2 -pthread -Wl,-z,nodelete -o libnccl-profiler-ncclbench.so *.c -ldl
#include "recorder.h"

// The context of a communicator that is not recorded. NCCL takes a null one for a failure.
#define UNRECORDED ((void *)1)

static comm *comm_with(recorder *r, const void *handle) { return comm_of(r, value_of(handle)); }

static void *begin(recorder *r, void *context, uint64_t type, const nccl_event *event) {
  comm *c = kind_of(r, context) == COMM ? comm_with(r, context) : NULL;
  // With PXN, this process does network work for another's rank, and is given that process's handles.
  if (type == EVENT_PROXY && context != UNRECORDED && (!c || event->proxy.pid != r->header.pid)) {
    ADD(r->relayed, 1);
    return NULL;
  }
  if (!c) {
    if (context == UNRECORDED) {
      ADD(r->lost_events, 1);
    }
    return NULL;
  }
  switch (type) {
  case EVENT_GROUP:
    return nb_begin_group(r, c);
  case EVENT_COLLECTIVE_CALL:
  case EVENT_TRANSFER_CALL:
    return nb_call(r, c, event);
  case EVENT_LAUNCH:
    return nb_begin_launch(r, c);
  case EVENT_KERNEL:
    return handle_of(r, KERNEL, ADD(c->kernels, 1) + 1);
  case EVENT_COLLECTIVE:
  case EVENT_TRANSFER:
    return nb_plan(r, c, type == EVENT_TRANSFER, event);
  case EVENT_CHANNEL:
    return nb_begin_channel(r, c, event);
  case EVENT_PROXY:
    return nb_begin_proxy(r, c, event);
  case EVENT_STEP:
    return nb_begin_step(r, event);
  default:
    return NULL;
  }
}

// The handle is always written, or NCCL would later stop one that it had from before.
static int start(void *context, void **handle, nccl_event *event) {
  recorder *r = GET(nb_recorder);
  *handle = r ? begin(r, context, event->type, event) : NULL;
  return 0;
}

static int start_v4(void *context, void **handle, nccl_event *event) {
  recorder *r = GET(nb_recorder);
  *handle = r ? begin(r, context, (uint8_t)event->type, event) : NULL;
  return 0;
}

static int stop(void *handle) {
  recorder *r = GET(nb_recorder);
  handle_kind kind = r ? kind_of(r, handle) : NO_HANDLE;
  comm *c = kind == GROUP || kind == LAUNCH ? comm_with(r, handle) : NULL;
  if (kind == STEP) {
    nb_end_step(r, value_of(handle));
  } else if (c && kind == GROUP) {
    nb_end_group(r, c);
  } else if (c) {
    nb_end_launch(r, c);
  }
  return 0;
}

static int change_state(void *handle, int state, nccl_detail *detail) {
  recorder *r = GET(nb_recorder);
  handle_kind kind = r ? kind_of(r, handle) : NO_HANDLE;
  comm *head = kind == GROUP && state == STATE_GROUP_CLOSED ? comm_with(r, handle) : NULL;
  if (head) {
    nb_close_group(r, head);
  } else if (kind == STEP) {
    nb_move_step(r, value_of(handle), state, detail);
  } else if (kind == CHANNEL && state == STATE_CHANNEL_ENDED) {
    nb_end_channel(r, value_of(handle), detail ? detail->gpu_time : 0);
  }
  return 0;
}

static int finalize(void *context) {
  recorder *r = GET(nb_recorder);
  comm *c = r && kind_of(r, context) == COMM ? comm_with(r, context) : NULL;
  if (c) {
    nb_close_comm(r, c);
  }
  return 0;
}

static int init(void **context, new_comm given) {
  void *handle = nb_open_comm(&given);
  *context = handle ? handle : UNRECORDED;
  return 0;
}

static int init_v4(void **context, int *mask, const char *name, uint64_t hash, int nodes, int size, int rank,
                   nccl_logger logger) {
  return init(context, (new_comm){name, hash, nodes, size, rank, 4, mask, logger});
}

// From version 5 on, only the number differs.
#define INIT(version)                                                                                                  \
  static int init_v##version(void **context, uint64_t hash, int *mask, const char *name, int nodes, int size,          \
                             int rank, nccl_logger logger) {                                                           \
    return init(context, (new_comm){name, hash, nodes, size, rank, version, mask, logger});                            \
  }
INIT(5)
INIT(6)
INIT(7)

// refuse is the init of versions 1 to 3, which never give a communicator's size. It asks for no event.
static int refuse(void **context, int *mask) {
  static bool said;
  if (SWAP(said, false, true) && nb_speaks_for_job()) {
    nb_say("recording needs NCCL 2.27 or later, and the job has an older one; it runs on unrecorded");
  }
  *context = UNRECORDED;
  SET(*mask, 0);
  return 0;
}

static int ignore(void *context, void **handle, nccl_event *event) {
  (void)context;
  (void)event;
  *handle = NULL;
  return 0;
}

#define EXPORTED __attribute__((visibility("default"))) const nccl_profiler
EXPORTED ncclProfiler_v1 = {"ncclbench", {.v1 = refuse}, ignore, stop, change_state, finalize};
EXPORTED ncclProfiler_v2 = {"ncclbench", {.v1 = refuse}, ignore, stop, change_state, finalize};
EXPORTED ncclProfiler_v3 = {"ncclbench", {.v1 = refuse}, ignore, stop, change_state, finalize};
EXPORTED ncclProfiler_v4 = {"ncclbench", {.v4 = init_v4}, start_v4, stop, change_state, finalize};
EXPORTED ncclProfiler_v5 = {"ncclbench", {.v5 = init_v5}, start, stop, change_state, finalize};
EXPORTED ncclProfiler_v6 = {"ncclbench", {.v5 = init_v6}, start, stop, change_state, finalize};
EXPORTED ncclProfiler_v7 = {"ncclbench", {.v5 = init_v7}, start, stop, change_state, finalize};
