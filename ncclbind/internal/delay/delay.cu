// The kernels that delay a rank. delay.go says what they are for.

typedef unsigned u32;
typedef unsigned long long u64;

#define KERNEL extern "C" __attribute__((global)) void
#define INLINE static inline __attribute__((device, always_inline))

// The layout of the memory of crowd, in words. delay.go has the same figures.
enum {
  MOST_MULTIPROCESSORS = 1024, // the flags come first, one for each multiprocessor
  LINE = 32,                   // of the cache
  STORES = 8,                  // in one round of a warp, each to LINE different lines
  AREAS = 32,                  // among which the multiprocessors are spread
};

// A block of crowd has this many warps. One whose warps take any of a multiprocessor's first slots has found it empty,
// since a block of a collective's kernel takes sixteen.
enum { WARPS = 8 };
// All blocks of crowd have found their places after this many nanoseconds.
enum { SETTLING = 10000 };

INLINE u64 nanoseconds() {
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

INLINE u32 multiprocessor() {
  u32 number;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(number));
  return number;
}

INLINE u32 warp_slot() {
  u32 number;
  asm volatile("mov.u32 %0, %%warpid;" : "=r"(number));
  return number;
}

// hold_up keeps its stream busy for some nanoseconds.
KERNEL hold_up(u64 duration) {
  u64 began = nanoseconds();
  while (nanoseconds() - began < duration) {
  }
}

// crowd fills the queue to memory of each multiprocessor on which another kernel is running, for some nanoseconds. It
// leaves the others at once. The flags in memory must be zero.
KERNEL crowd(u64 duration, volatile u32 *memory) {
  u64 began = nanoseconds();
  volatile u32 *was_empty = memory + multiprocessor() % MOST_MULTIPROCESSORS;
  if (warp_slot() < WARPS) *was_empty = 1;
  while (nanoseconds() - began < SETTLING) {
  }
  if (*was_empty) return;

  u32 lane = __nvvm_read_ptx_sreg_tid_x() % LINE;
  volatile u32 *line = memory + MOST_MULTIPROCESSORS + (multiprocessor() % AREAS * STORES * LINE + lane) * LINE;
  while (nanoseconds() - began < duration) {
    for (int i = 0; i < STORES; i++) line[i * LINE * LINE] = lane;
  }
}
