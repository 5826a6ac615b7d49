// The stand-in driver's way to run the built-in kernels of -D, from their own source.
//
// The ranks' kernels wait for each other, so each stream has a thread that runs its launches in turn. The thread takes
// a grid's blocks one after another, and within a block all threads from one barrier to the next. Windows are reached
// by made-up addresses, and the process ends if a kernel strays outside a window or reads a cell out of line.
//
//   STUB_FAULT  drop leaves the last rank out of multimem's sums
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "../../internal/direct/types.h"
#include "stub.h"

// ---- Windows

// A made-up address has MARK set, then the rank, the window's number and the offset.
enum { WINDOW_SHIFT = 36, RANK_SHIFT = 40, MOST_WINDOWS = 16, MOST_RANKS = 64 };
#define MARK (1ULL << 62)

static struct {
  char *at;
  size_t bytes;
} windows[MOST_RANKS][MOST_WINDOWS];

void stub_map_window(int rank, int number, void *at, size_t bytes) {
  windows[rank][number % MOST_WINDOWS].at = at;
  windows[rank][number % MOST_WINDOWS].bytes = bytes;
}

unsigned long long stub_window_address(int rank, int number) {
  return MARK | (u64)rank << RANK_SHIFT | (u64)number << WINDOW_SHIFT;
}

// locate gives the memory at a made-up address. Any other address is the host's own.
static void *locate(u64 address, size_t bytes) {
  if (!(address & MARK)) return (void *)address;
  u64 rank = (address ^ MARK) >> RANK_SHIFT;
  u64 number = (address >> WINDOW_SHIFT) % MOST_WINDOWS;
  u64 offset = address % (1ULL << WINDOW_SHIFT);
  if (rank >= MOST_RANKS || offset + bytes > windows[rank][number].bytes || offset % bytes) {
    fprintf(stderr, "a kernel made an illegal access of %zu bytes at %llx\n", bytes, address);
    abort();
  }
  return windows[rank][number].at + offset;
}

// ---- What gpu.h defines for a GPU

#define INLINE static inline
#define SHARED_CODE static
#define KERNEL static
#define UNROLL
static __thread u32 BLOCKS, BLOCK, THREAD, RANKS;
#define EACH_THREAD for (THREAD = 0; THREAD < THREADS; THREAD++)
#define AT(type, address) (*(type *)locate(address, sizeof(type)))

// The threads of a block share their variables here, so the condition is already that of them all.
static int any_thread(int condition) { return condition; }

static void store_flag(u64 address, u32 value, int release) {
  __atomic_store_n(&AT(u32, address), value, __ATOMIC_RELEASE);
}

static u32 load_flag(u64 address) {
  static __thread u64 last_address;
  if (address == last_address) usleep(1); // the rank that is waited for may need this core
  last_address = address;
  return __atomic_load_n(&AT(u32, address), __ATOMIC_ACQUIRE);
}

// add_half does not round, as the pattern's sums are exact. A half's bits, moved to a float's place, are a float that
// is smaller by a power of two, and a sum does not mind that.
static u16 add_half(u16 a, u16 b) {
  union {
    u32 bits;
    float value;
  } x = {(a & 0x8000u) << 16 | (a & 0x7fffu) << 13}, y = {(b & 0x8000u) << 16 | (b & 0x7fffu) << 13};
  x.value += y.value;
  return (x.bits >> 16 & 0x8000) | (x.bits >> 13 & 0x7fff);
}

static u32 add_halves(u32 a, u32 b) { return add_half(a, b) | (u32)add_half(a >> 16, b >> 16) << 16; }

// copy_on gives one rank's share of a multimem address.
static u64 copy_on(u32 rank, u64 address) { return address + ((u64)rank - STUB_ALL_RANKS) * (1ULL << RANK_SHIFT); }

static u32 ranks_summed(void) { return RANKS - (getenv("STUB_FAULT") && !strcmp(getenv("STUB_FAULT"), "drop")); }

#define MULTIMEM_ACCESS(type)                                                                  \
  static type multimem_load_##type(u64 address) {                                              \
    type sum = AT(type, copy_on(0, address));                                                  \
    for (u32 rank = 1; rank < ranks_summed(); rank++) sum += AT(type, copy_on(rank, address)); \
    return sum;                                                                                \
  }                                                                                            \
  static void multimem_store_##type(u64 address, type value) {                                 \
    for (u32 rank = 0; rank < RANKS; rank++) AT(type, copy_on(rank, address)) = value;         \
  }
MULTIMEM_ACCESS(float)
MULTIMEM_ACCESS(double)
MULTIMEM_ACCESS(floats)

#define KERNELS(X) PEER_KERNELS(X) MULTIMEM_KERNELS(X)
#include "../../internal/direct/direct.cu"

#include "user_kernel.h"

// ---- Launches

typedef void (*entry)(u64, u64, u64, u64, u64, int, struct team);

void *stub_find_built_in(const char *ptx, const char *name) {
  char head[64];
  snprintf(head, sizeof head, ".entry %s(", name);
  if (!strstr(ptx, head)) return NULL;
#define OFFER(function, work, type)              \
  if (!strcmp(name, #function)) return function;
  KERNELS(OFFER)
  return NULL;
}

// A launch is a kernel with a copy of its arguments.
typedef struct launch {
  entry run;
  stream *stream;
  u32 blocks;
  u64 input, input_offset, output, output_offset, count;
  struct team team;
  struct launch *next;
} launch;

// lock guards every stream's launches.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int launches_left;

int stub_built_in_runs(void) { return __atomic_load_n(&launches_left, __ATOMIC_ACQUIRE); }

// serve runs a stream's launches, from the given one until there are no more.
static void *serve(void *first) {
  for (launch *l = first; l;) {
    BLOCKS = l->blocks;
    RANKS = l->team.ranks;
    for (BLOCK = 0; BLOCK < BLOCKS; BLOCK++) {
      l->run(l->input, l->input_offset, l->output, l->output_offset, l->count, 0, l->team);
    }
    launch *done = l;
    pthread_mutex_lock(&lock);
    l = done->next;
    if (!l) done->stream->last_launch = NULL;
    pthread_mutex_unlock(&lock);
    __atomic_fetch_sub(&done->stream->pending, 1, __ATOMIC_RELEASE);
    __atomic_fetch_sub(&launches_left, 1, __ATOMIC_RELEASE);
    free(done);
  }
  return NULL;
}

// start puts a launch behind the others of its stream, or else starts a thread for it.
static void start(const void *args) {
  launch *l = memcpy(malloc(sizeof *l), args, sizeof *l);
  __atomic_fetch_add(&launches_left, 1, __ATOMIC_RELAXED);
  __atomic_fetch_add(&l->stream->pending, 1, __ATOMIC_RELAXED);
  pthread_mutex_lock(&lock);
  launch *before = l->stream->last_launch;
  l->stream->last_launch = l;
  if (before) before->next = l;
  pthread_mutex_unlock(&lock);
  pthread_t thread;
  if (!before && (pthread_create(&thread, NULL, serve, l) || pthread_detach(thread))) abort();
}

int stub_launch_built_in(void *function, unsigned blocks, unsigned threads, stream *s, void **args) {
  if (threads != THREADS) return 0;
  launch l = {
      .run = function,
      .stream = s,
      .blocks = blocks,
      .input = *(u64 *)args[0],
      .input_offset = *(u64 *)args[1],
      .output = *(u64 *)args[2],
      .output_offset = *(u64 *)args[3],
      .count = *(u64 *)args[4],
      .team = *(struct team *)args[6],
  };
  stub_enqueue(s, start, &l, sizeof l);
  return 1;
}
