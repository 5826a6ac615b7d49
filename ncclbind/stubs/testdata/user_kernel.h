// Part of direct.c: what the stand-in driver runs for any cubin, and for the kernels that delay a rank.
//
// It is an all-reduce of int32, float or double, in which each rank sums a slice and writes it to all.
//
//   STUB_KERNEL     its fault: no-opening or no-closing leaves out a barrier. With pulls, out of place, each rank sums
//                   all into its own output alone, and has no closing barrier. wrong drops a rank, hang never ends, and
//                   fault is an illegal access. With leftover, a launch that was held up spoils the next one, unless
//                   the host has read a result between them.
//   STUB_DELAY_MS   how long a rank is held up, or slowed down (0)

static int kernel_has(const char *fault) { return getenv("STUB_KERNEL") && !strcmp(getenv("STUB_KERNEL"), fault); }

// Each rank's state. The stand-in takes a rank to be on the device of its own number.
static long arrivals[MOST_RANKS];
static int held_up[MOST_RANKS], crowded[MOST_RANKS];
// A fill is done at once here, so what an early peer would have read of a late rank's two windows is kept for it.
static char *before_fill[MOST_RANKS][2];

static int leftover[MOST_RANKS];

static int faulted;

int stub_kernel_faulted(void) { return __atomic_load_n(&faulted, __ATOMIC_ACQUIRE); }

void stub_hold_up(int device) {
  __atomic_store_n(&held_up[device], 1, __ATOMIC_RELEASE);
  for (int i = 0; i < 2 && kernel_has("no-opening"); i++) {
    before_fill[device][i] = memcpy(malloc(windows[device][i].bytes), windows[device][i].at, windows[device][i].bytes);
  }
}

void stub_crowd(int device) { __atomic_store_n(&crowded[device], 1, __ATOMIC_RELEASE); }

void stub_host_reads(int device) { __atomic_store_n(&leftover[device], 0, __ATOMIC_RELEASE); }

// sleep_if clears a flag, and sleeps if it was set.
static void sleep_if(int *flag) {
  if (__atomic_exchange_n(flag, 0, __ATOMIC_ACQ_REL)) usleep(1000 * stub_setting("STUB_DELAY_MS", 0));
}

static void meet_peers(const stub_device_comm *comm) {
  long mine = __atomic_add_fetch(&arrivals[comm->rank], 1, __ATOMIC_ACQ_REL);
  for (int peer = 0; peer < comm->ranks; peer++) {
    while (__atomic_load_n(&arrivals[peer], __ATOMIC_ACQUIRE) < mine) usleep(20);
  }
}

// number_of gives the number of one of a rank's own windows, whose handle is its address.
static int number_of(const stub_device_comm *comm, u64 window) { return (u64)windows[comm->rank][1].at == window; }

// input_of gives the place from which a rank reads a peer's input.
static u64 input_of(const stub_device_comm *comm, u64 window, int peer) {
  char *stale = before_fill[peer][number_of(comm, window)];
  return stale && peer != comm->rank ? (u64)stale : stub_window_address(peer, number_of(comm, window));
}

// open_kernel gives how many ranks the kernel sums, once the ranks have met and been delayed. With 0 it does nothing.
static int open_kernel(const stub_device_comm *comm) {
  if (BLOCK) return 0; // the first block does it all
  if (BLOCKS > comm->barriers || kernel_has("fault")) {
    __atomic_store_n(&faulted, 1, __ATOMIC_RELEASE);
    return 0;
  }
  while (kernel_has("hang")) usleep(1000);
  int leaves = kernel_has("leftover") && __atomic_load_n(&held_up[comm->rank], __ATOMIC_ACQUIRE);
  int drops = __atomic_exchange_n(&leftover[comm->rank], leaves, __ATOMIC_ACQ_REL) || kernel_has("wrong");
  sleep_if(&held_up[comm->rank]);
  if (!kernel_has("no-opening")) meet_peers(comm);
  sleep_if(&crowded[comm->rank]);
  return comm->ranks - drops;
}

static void close_kernel(const stub_device_comm *comm, int pulls) {
  if (!pulls && !kernel_has("no-closing")) meet_peers(comm);
  for (int i = 0; i < 2; i++) {
    free(before_fill[comm->rank][i]);
    before_fill[comm->rank][i] = NULL;
  }
}

#define USER_KERNEL(T)                                                                                               \
  static void user_##T(u64 input, u64 from, u64 output, u64 to, u64 count, int root, struct team team) {             \
    stub_device_comm comm;                                                                                           \
    memcpy(&comm, &team, sizeof comm);                                                                               \
    int summed = open_kernel(&comm);                                                                                 \
    if (!summed) return;                                                                                             \
    int pulls = kernel_has("pulls") && input != output;                                                              \
    u64 first = pulls ? 0 : count * comm.rank / comm.ranks;                                                          \
    u64 end = pulls ? count : count * (comm.rank + 1) / comm.ranks;                                                  \
    for (u64 at = first * sizeof(T); at < end * sizeof(T); at += sizeof(T)) {                                        \
      T sum = 0;                                                                                                     \
      for (int peer = 0; peer < summed; peer++) sum += AT(T, input_of(&comm, input, peer) + from + at);              \
      for (int peer = 0; peer < comm.ranks; peer++) {                                                                \
        if (!pulls || peer == comm.rank) AT(T, stub_window_address(peer, number_of(&comm, output)) + to + at) = sum; \
      }                                                                                                              \
    }                                                                                                                \
    close_kernel(&comm, pulls);                                                                                      \
  }
USER_KERNEL(u32)
USER_KERNEL(float)
USER_KERNEL(double)

void *stub_find_user_kernel(const char *symbol) {
  if (strstr(symbol, "sumIiE")) return user_u32;
  return strstr(symbol, "sumIdE") ? user_double : user_float;
}
