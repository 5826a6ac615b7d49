// A CUDA driver with no GPU. Device memory is host memory, and work is done at once.
//
//   STUB_GPUS   how many devices (4)
//   STUB_CUDA   the version of CUDA (12040)
//   STUB_MAJOR  their compute capability (9)
//   STUB_SMS    their multiprocessors, each of which holds two blocks of a kernel (132)
//   STUB_FREE   bytes free on device 1; the others have 8 GiB
//   STUB_NEIGHBOUR  bytes of device 1 that another process takes in each millisecond
//   STUB_SOC    1 makes the devices integrated: their memory is the host's, as in a DGX Spark
//   STUB_FAIL   a call that fails, as CALL or CALL:DEVICE
//   STUB_REGISTERS  how many each thread of a cubin's kernel takes (32)
//   STUB_STUCK  1 makes cuCtxSetCurrent keep the first context of a thread
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>

#include "../../internal/kernels/kernels.cu"
#include "stub.h"

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_CONTEXT = 201, NOT_READY = 600 };
enum { ILLEGAL_ADDRESS = 700 };

enum { MOST_HANDLES = 64 }; // devices, and streams

enum { STREAM_NON_BLOCKING = 1 };

enum { MARGIN = 4096 }; // around each allocation, where a planted overrun harms nothing

static context contexts[MOST_HANDLES];
static stream null_streams[MOST_HANDLES], streams[MOST_HANDLES];
static int stream_count;
static __thread context *current;

static struct {
  char *at;
  size_t bytes;
  context *owner;
} allocations[1024];

static int allocation_count;
// lock guards the allocations.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

long stub_setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }

context *stub_current(void) { return current; }

stream *stub_stream(stream *s, context *c) {
  if (s) return s;
  null_streams[c->device].owner = c;
  return &null_streams[c->device];
}

int stub_busy(void) {
  for (int i = 0; i < MOST_HANDLES; i++) {
    if (__atomic_load_n(&streams[i].pending, __ATOMIC_ACQUIRE)) return 1;
  }
  return 0;
}

int stub_fails(const char *call, const context *c) {
  const char *failing = getenv("STUB_FAIL");
  char here[64];
  snprintf(here, sizeof here, "%s:%d", call, c ? c->device : -1);
  return failing && (!strcmp(failing, call) || !strcmp(failing, here));
}

context *stub_owner(const void *at, size_t bytes) {
  context *owner = NULL;
  pthread_mutex_lock(&lock);
  for (int i = 0; i < allocation_count; i++) {
    if ((char *)at >= allocations[i].at && (char *)at + bytes <= allocations[i].at + allocations[i].bytes) {
      owner = allocations[i].owner;
    }
  }
  pthread_mutex_unlock(&lock);
  return owner;
}

// REQUIRE_CURRENT fails a call unless its stream and its memory belong to the current context.
#define REQUIRE_CURRENT(s, at, bytes)                                                                      \
  if (!current || stub_stream(s, current)->owner != current || stub_owner((void *)(at), bytes) != current) \
  return INVALID_CONTEXT

int cuInit(unsigned flags) { return stub_setting("STUB_GPUS", 4) ? 0 : NO_DEVICE; }

int cuDriverGetVersion(int *v) {
  *v = stub_setting("STUB_CUDA", 12040);
  return 0;
}

int cuGetErrorName(int e, const char **s) {
  *s = e == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR";
  if (e == ILLEGAL_ADDRESS) *s = "CUDA_ERROR_ILLEGAL_ADDRESS";
  return 0;
}

int cuGetErrorString(int e, const char **s) {
  *s = e == OUT_OF_MEMORY ? "out of memory"
       : e == NO_DEVICE   ? "no CUDA-capable device is detected"
                          : "invalid device context";
  if (e == ILLEGAL_ADDRESS) *s = "an illegal memory access was encountered";
  return 0;
}

int cuDeviceGetCount(int *n) {
  *n = stub_setting("STUB_GPUS", 4);
  return 0;
}

// Handles differ from ordinals, as the real driver's may.
enum { FIRST_HANDLE = 100 };

int cuDeviceGet(int *d, int ordinal) {
  *d = FIRST_HANDLE + ordinal;
  return 0;
}

int cuDeviceGetName(char *s, int room, int d) {
  snprintf(s, room, "Stub GPU");
  return 0;
}

int cuDeviceGetUuid(unsigned char *id, int d) {
  memset(id, d, 16);
  return 0;
}

int cuDeviceGetAttribute(int *v, int which, int d) {
  enum { MULTIPROCESSORS = 16, INTEGRATED = 18, BUS = 33, MAJOR = 75 };

  switch (which) {
  case MULTIPROCESSORS: *v = stub_setting("STUB_SMS", 132); break;
  case INTEGRATED: *v = stub_setting("STUB_SOC", 0); break;
  case BUS: *v = 0xa0 + d - FIRST_HANDLE; break;
  case MAJOR: *v = stub_setting("STUB_MAJOR", 9); break;
  default: *v = 0;
  }
  return 0;
}

int cuDevicePrimaryCtxRetain(context **c, int d) {
  *c = &contexts[d - FIRST_HANDLE];
  (*c)->device = d - FIRST_HANDLE;
  return 0;
}

int cuCtxSetCurrent(context *c) {
  if (!current || !stub_setting("STUB_STUCK", 0)) current = c;
  return 0;
}

// taken_by_neighbour is how much of device 1 another process has taken since the first call.
static size_t taken_by_neighbour(void) {
  static double began_ms;
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  double now_ms = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
  if (!began_ms) began_ms = now_ms;
  return (now_ms - began_ms) * stub_setting("STUB_NEIGHBOUR", 0);
}

int cuMemGetInfo_v2(size_t *left, size_t *total) {
  *left = *total = current->device == 1 ? stub_setting("STUB_FREE", 8L << 30) : 8L << 30;
  pthread_mutex_lock(&lock);
  if (current->device == 1) *left -= taken_by_neighbour();
  for (int i = 0; i < allocation_count; i++) *left -= allocations[i].owner == current ? allocations[i].bytes : 0;
  pthread_mutex_unlock(&lock);
  return 0;
}

int cuMemAlloc_v2(void **at, size_t bytes) {
  if (stub_fails("cuMemAlloc", current) || posix_memalign(at, 4096, bytes + 2 * MARGIN)) return OUT_OF_MEMORY;
  *at = (char *)*at + MARGIN;
  pthread_mutex_lock(&lock);
  allocations[allocation_count].at = *at;
  allocations[allocation_count].bytes = bytes;
  allocations[allocation_count++].owner = current;
  pthread_mutex_unlock(&lock);
  return 0;
}

int cuMemFree_v2(void *at) {
  if (stub_owner(at, 1) != current) return INVALID_CONTEXT;
  pthread_mutex_lock(&lock);
  for (int i = 0; i < allocation_count; i++) {
    if (allocations[i].at == at) allocations[i] = allocations[--allocation_count];
  }
  pthread_mutex_unlock(&lock);
  free((char *)at - MARGIN);
  return 0;
}

int cuMemHostAlloc(void **at, size_t bytes, unsigned flags) {
  *at = malloc(bytes);
  return current ? 0 : INVALID_CONTEXT;
}

int cuMemsetD8Async(void *at, unsigned char value, size_t bytes, stream *s) {
  REQUIRE_CURRENT(s, at, bytes);
  memset(at, value, bytes);
  return 0;
}

int cuMemcpyDtoH_v2(void *to, void *from, size_t bytes) {
  REQUIRE_CURRENT(NULL, from, bytes);
  stub_host_reads(current->device);
  memcpy(to, from, bytes);
  return 0;
}

// A copy is kept as data, so that a graph can make it later.
typedef struct {
  void *to, *from;
  size_t bytes;
} copy;

static void make_copy(const void *args) {
  const copy *c = args;
  memmove(c->to, c->from, c->bytes);
}

int cuMemcpyDtoDAsync_v2(void *to, void *from, size_t bytes, stream *s) {
  REQUIRE_CURRENT(s, to, bytes);
  REQUIRE_CURRENT(s, from, bytes);
  stub_enqueue(stub_stream(s, current), make_copy, &(copy){to, from, bytes}, sizeof(copy));
  return 0;
}

int cuStreamCreate(stream **s, unsigned flags) {
  *s = &streams[__atomic_fetch_add(&stream_count, 1, __ATOMIC_RELAXED)];
  (*s)->owner = current;
  return flags == STREAM_NON_BLOCKING ? 0 : INVALID_VALUE;
}

int cuStreamDestroy_v2(stream *s) { return s->owner == current ? 0 : INVALID_CONTEXT; }

int cuStreamQuery(stream *s) {
  s = stub_stream(s, current);
  if (stub_kernel_faulted()) return ILLEGAL_ADDRESS;
  if (__atomic_load_n(&s->pending, __ATOMIC_ACQUIRE)) return NOT_READY;
  s->loaded = 0;
  return 0;
}

// An event holds the time at which it was last recorded, or 0.
typedef struct {
  context *owner;
  double ms;
} event;

int cuEventCreate(event **e, unsigned flags) {
  if (stub_fails(__func__, current)) return OUT_OF_MEMORY;
  *e = calloc(1, sizeof **e);
  (*e)->owner = current;
  return 0;
}

int cuEventDestroy_v2(event *e) {
  free(e);
  return 0;
}

int cuEventElapsedTime(float *ms, event *from, event *to) {
  *ms = to->ms - from->ms;
  return from->ms && to->ms >= from->ms ? 0 : INVALID_VALUE;
}

int cuEventRecord(event *e, stream *s) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  e->ms = 1e3 * now.tv_sec + 1e-6 * now.tv_nsec;
  return e->owner == stub_stream(s, current)->owner ? 0 : INVALID_CONTEXT;
}

// A module is the text of its PTX, or the start of a cubin.
typedef struct {
  context *owner;
  char *ptx;
} module;

// A kernel is a function of kernels.cu, compiled for the CPU. Or else it is a built-in kernel of direct.c.
typedef struct {
  context *owner;
  void *built_in;
  int registers, holds_up, crowds;
  void (*run)(struct bundle);
} kernel;

static int is_cubin(const char *image) { return !strncmp(image, "\177ELF", 4); }

int cuModuleLoadData(module **m, const char *ptx) {
  *m = malloc(sizeof **m);
  **m = (module){current, strdup(ptx)};
  if (is_cubin(ptx)) return stub_fails("cubin", current) ? INVALID_VALUE : 0;
  return strstr(ptx, ".entry") ? 0 : INVALID_VALUE;
}

int cuModuleUnload(module *m) { return m->owner == current ? 0 : INVALID_CONTEXT; }

int cuModuleGetFunction(kernel **k, module *m, const char *name) {
  *k = calloc(1, sizeof **k);
  (*k)->owner = m->owner;
  (*k)->built_in = is_cubin(m->ptx) ? stub_find_user_kernel(name) : stub_find_built_in(m->ptx, name);
  (*k)->registers = is_cubin(m->ptx) ? stub_setting("STUB_REGISTERS", 32) : 16;
  (*k)->holds_up = !strcmp(name, "hold_up");
  (*k)->crowds = !strcmp(name, "crowd");
  if ((*k)->built_in || (*k)->holds_up || (*k)->crowds) return 0;
  if (!strcmp(name, "fill")) (*k)->run = fill;
  if (!strcmp(name, "check")) (*k)->run = check;
  return (*k)->run ? 0 : INVALID_VALUE;
}

int cuFuncGetAttribute(int *value, int which, kernel *k) {
  enum { MOST_THREADS = 0, REGISTERS = 4 };

  *value = which == REGISTERS ? k->registers : (64 << 10) / k->registers / 32 * 32;
  return k->owner == current ? 0 : INVALID_CONTEXT;
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, kernel *k, int threads, size_t shared) {
  *blocks = 2;
  return k->owner == current ? 0 : INVALID_CONTEXT;
}

// cuLaunchKernel runs a kernel of kernels.cu at once, on the calling thread, when the stream's earlier operations are done.
int cuLaunchKernel(kernel *k, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                   unsigned block_z, unsigned shared, stream *s, void **args, void **extra) {
  if (k->owner != current || !grid_x || !grid_y || grid_y > 65535) return INVALID_CONTEXT;
  if (k->built_in) {
    s = stub_stream(s, current);
    return s->owner == current && stub_launch_built_in(k->built_in, grid_x, block_x, s, args) ? 0 : INVALID_VALUE;
  }
  while (cuStreamQuery(s) == NOT_READY) {
    sched_yield(); // in stream order
  }
  if (k->holds_up || k->crowds) {
    // The short wait ahead of a crowd is on another stream.
    if (k->holds_up && *(unsigned long long *)args[0] >= 1000000) stub_hold_up(current->device);
    if (k->crowds) stub_crowd(current->device);
    return stub_stream(s, current)->owner == current ? 0 : INVALID_CONTEXT;
  }
  struct bundle *b = args[0];
  for (struct task *t = b->tasks; t < b->tasks + BUNDLE_TASKS && t->blocks; t++) {
    REQUIRE_CURRENT(s, t->address, t->count * t->rows * t->stream.size);
  }
  for (BLOCK = grid_x; BLOCK--;) k->run(*b); // backwards, as blocks have no order
  return 0;
}
