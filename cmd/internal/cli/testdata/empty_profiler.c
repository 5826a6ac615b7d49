// A profiler plugin that asks for the events of the recorder's default level, and does nothing with them. What it costs
// a job is NCCL's own work.
#include "../../../../ncclbind/plugin/recorder/src/profiler.h"

static int something;

static int init(void **context, uint64_t hash, int *mask, const char *name, int nodes, int size, int rank,
                nccl_logger logger) {
  *context = &something;
  *mask = EVENT_GROUP | EVENT_COLLECTIVE_CALL | EVENT_TRANSFER_CALL | EVENT_LAUNCH | EVENT_COLLECTIVE | EVENT_TRANSFER |
          EVENT_PROXY | EVENT_STEP | EVENT_CHANNEL;
  return 0;
}

// Without a handle, NCCL would leave out the event's states and its end.
static int start(void *context, void **handle, nccl_event *event) {
  *handle = &something;
  return 0;
}

static int end(void *handle) { return 0; }

static int change_state(void *handle, int state, nccl_detail *detail) { return 0; }

const nccl_profiler ncclProfiler_v5 = {"empty", {.v5 = init}, start, end, change_state, end};
const nccl_profiler ncclProfiler_v6 = {"empty", {.v5 = init}, start, end, change_state, end};
const nccl_profiler ncclProfiler_v7 = {"empty", {.v5 = init}, start, end, change_state, end};
