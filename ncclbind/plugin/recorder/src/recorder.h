// ncclbench's recorder: a profiler plugin for NCCL 2.27 and later, which keeps each process's operations in a file.
//
//   plugin.c   what NCCL calls, for each version of its interface
//   process.c  the settings, the start, the communicators and the exit
//   calls.c    an operation from its call to its launch
//   kernels.c  an operation's plan, its replays, and its time on the GPU
//   network.c  the sums for each peer
//   ring.c     the operations' slots
//   state.c    the table that is written beside the ring
//   file.c     the file, and the one thread that writes it
//
// calls.c, kernels.c, network.c and ring.c run in NCCL's callbacks, so they take no lock, allocate nothing and make no
// system call. They use no thread-local storage either, since its first use in a loaded library allocates.
#ifndef NB_RECORDER_H
#define NB_RECORDER_H
#define _GNU_SOURCE
#include "format.h"
#include "profiler.h"
#include <limits.h>
#include <pthread.h>
#include <time.h>

// Whatever two threads share is read and written through these.
#define GET(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define SET(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define ADD(place, amount) __atomic_fetch_add(&(place), amount, __ATOMIC_ACQ_REL)
#define SWAP(place, expected, value) __sync_bool_compare_and_swap(&(place), expected, value)
// These two are for a place that only one thread writes.
#define INCREASE(place, amount) SET(place, GET(place) + (amount))
#define RAISE(place, value) SET(place, GET(place) > (value) ? GET(place) : (value))

#define MILLISECOND UINT64_C(1000000)
#define SECOND (1000 * MILLISECOND)

enum { FEWEST_SLOTS = 64, DEFAULT_SLOTS = 1 << 14, MOST_SLOTS = 1 << 17 };
enum { MOST_CAPTURES = 1 << 16, MOST_STEPS = 1 << 14 };

// A block is the slots that are copied to the file together.
enum { BLOCK_SLOTS = 16 };

enum { CALLED, CONNECTING, LAUNCHING, LAUNCHED, RUNNING, DONE };

// An op is what is kept in memory of the operation in one slot. It fills one cache line.
typedef struct {
  _Alignas(64) uint64_t number; // NO_OP if the slot was never used
  uint64_t previous;            // the call before it in the same group and communicator, or NO_OP
  uint64_t kernel, gpu_start, gpu_end;
  uint64_t finishes; // what its end makes of its communicator's count of finished collectives
  uint32_t comm;
  uint16_t channels, channels_begun, channels_ended;
  uint8_t stage;
  bool followed, planned, hidden, kept;
  bool may_end_early; // NCCL reports the end of a block's first warp, and only in a ring is that the whole block's
} op;

// Whether a communicator's calls return only after their launch.
enum { MAY_BLOCK, BLOCKS, NEVER_BLOCKS };

// A comm is one rank of a communicator. Its groups of members are written by different threads, so each has cache
// lines of its own.
typedef struct comm {
  // Set under the lock. The id is 0 in an unused entry, and otherwise the entry's index plus a multiple of MOST_COMMS.
  uint32_t id;
  int rank, size, nodes, interface;
  int *mask;
  uint64_t hash, created, closed;
  char name[32];

  // Set by the threads that call and launch.
  _Alignas(64) uint64_t last_call;
  uint64_t collectives, transfers, captures, replayed, kernels;
  uint64_t group, last_of_group; // the latest group with a call here, and the last of those calls
  uint64_t planned_group;        // the latest group with a plan
  uint64_t unasked_kernel, unasked_group; // the latest kernel whose calls were not seen, and its operations' group
  uint64_t next_seq[VERBS];               // NCCL's own counts, for interface 4
  clockid_t caller, launcher;             // see this_thread
  // A group is kept in the communicator of its first call, which heads a list of all that it has calls for.
  uint64_t headed_group;
  struct comm *first_member, *next_member;
  uint32_t kept;
  uint8_t blocking;
  uint8_t blind; // why this communicator's kernel events are wrong, or FOLLOWED. It never changes back
  bool settled, capturing, after_broadcast, miscounted;

  // Set by the threads that watch the GPU and the network.
  _Alignas(64) uint64_t progress;
  uint64_t finished;
  uint64_t begun_kernel, begun_at; // the last kernel that began, and when by the GPU's timer
  bool may_still_run;              // its end, once it is reported, proves nothing
} comm;

// A capture remembers a call in a graph, whose replays may come long after its slot was used again.
typedef struct {
  uint64_t serial; // counts from 1; 0 while it is being written
  uint64_t number, replays;
  call_part call;
} capture;

// A peer_link is one direction between a communicator's rank and a peer. Its key is 0 while it is unused.
typedef struct {
  uint64_t key, calls, steps, bytes, wire, busy, busy_since, peer_wait, changed;
  uint64_t stalled, longest; // longest is the current operation's longest stretch of busy, and stalled sums those
  uint32_t waiting[WAITS];
} peer_link;

// A step is a network transfer under way. Its key is 0 while it is unused.
typedef struct {
  uint64_t key, since, bytes;
  uint32_t link, waits_for;
} step;

typedef struct {
  // These are fixed before the first event.
  uint64_t tag;   // marks this process's handles
  uint64_t epoch; // the monotonic clock at the start
  file_header header;
  char folder[PATH_MAX], name[256];
  bool broadcasts_lose_events;
  uint64_t *taken; // counts the slots taken, in the file if that is mapped
  file_slot *ring;
  char *image; // the mapped file, or else its stand-in in memory

  // Why operations are no longer followed on the GPU, or FOLLOWED. It never changes back.
  uint8_t blind;
  bool shares_ranks;

  _Alignas(64) uint64_t skipped_slots;
  uint64_t captures_made, lost_events, relayed;

  // The lock guards the members from here to the tables. No callback takes it, and it is not held while writing.
  _Alignas(64) pthread_mutex_t lock;
  pthread_cond_t wake, written;
  uint64_t writes_asked, writes_done, asked_at, lost_comms;
  bool failed, exited;
  int exit_code;

  comm comms[MOST_COMMS];
  peer_link links[MOST_LINKS];
  step steps[MOST_STEPS];
  capture captures[MOST_CAPTURES];
  uint8_t changed_blocks[MOST_SLOTS / BLOCK_SLOTS];
  op ops[];
} recorder;

// A handle is what NCCL keeps for a communicator or an event. It is a number and never a pointer: children come after
// their parents have stopped, a graph's parents live for ever, and with PXN another process's handles arrive here.
// Its bits are the process's tag, a kind, and a value.
typedef enum { NO_HANDLE, COMM, GROUP, CALL, CAPTURE, LAUNCH, KERNEL, OPERATION, CHANNEL, PROXY, STEP } handle_kind;
enum { VALUE_BITS = 44, TAG_SHIFT = 48 };

static inline uint64_t value_of(const void *handle) { return (uintptr_t)handle & ((UINT64_C(1) << VALUE_BITS) - 1); }

static inline void *handle_of(const recorder *r, handle_kind kind, uint64_t value) {
  return (void *)(r->tag << TAG_SHIFT | (uint64_t)kind << VALUE_BITS | value_of((void *)value));
}

// kind_of gives NO_HANDLE for a null handle, and for another process's.
static inline handle_kind kind_of(const recorder *r, const void *handle) {
  uint64_t bits = (uintptr_t)handle;
  return bits >> TAG_SHIFT == r->tag ? (handle_kind)(bits >> VALUE_BITS & 0xf) : NO_HANDLE;
}

// comm_of gives the communicator with an id, or null if its entry was used again.
static inline comm *comm_of(recorder *r, uint64_t id) {
  comm *c = &r->comms[id % MOST_COMMS];
  return id != 0 && GET(c->id) == id ? c : NULL;
}

static inline uint64_t nanoseconds(clockid_t clock) {
  struct timespec t;
  clock_gettime(clock, &t);
  return (uint64_t)t.tv_sec * SECOND + (uint64_t)t.tv_nsec;
}

// now gives the time as the file has it. The kernel serves this clock without a system call.
static inline uint64_t now(const recorder *r) { return nanoseconds(CLOCK_MONOTONIC) - r->epoch; }

static inline file_slot *slot_of(const recorder *r, uint64_t number) { return &r->ring[number % r->header.slots]; }

// this_thread tells threads apart without a system call. A pthread_t would not do: that of a thread which has ended
// goes to the next new one.
static inline clockid_t this_thread(void) {
  clockid_t clock = 0;
  pthread_getcpuclockid(pthread_self(), &clock);
  return clock;
}

static inline void copy_words(void *to, const void *from, size_t bytes) {
  for (size_t i = 0; i < bytes / sizeof(word); i++) {
    SET(((word *)to)[i], GET(((const word *)from)[i]));
  }
}

#pragma GCC visibility push(hidden)

// process.c. nb_recorder is null unless the process is being recorded.
extern recorder *nb_recorder;
typedef struct {
  const char *name;
  uint64_t hash;
  int nodes, size, rank, interface;
  int *mask;
  nccl_logger logger;
} new_comm;
void *nb_open_comm(const new_comm *given);
void nb_close_comm(recorder *r, comm *c);
void nb_say(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool nb_speaks_for_job(void);
void *nb_map_memory(size_t bytes);

// calls.c
uint8_t nb_blindness(recorder *r, comm *c);
call_part nb_describe(const char *verb, const char *type, size_t count, int root);
void *nb_begin_group(recorder *r, comm *c);
void *nb_call(recorder *r, comm *c, const nccl_event *event);
void nb_close_group(recorder *r, comm *head);
void nb_end_group(recorder *r, comm *head);
void *nb_begin_launch(recorder *r, comm *c);
void nb_end_launch(recorder *r, comm *c);
void nb_hide(recorder *r, op *o, uint64_t number);
uint8_t nb_code_of(const char *const names[], const char *name);

// kernels.c
void *nb_plan(recorder *r, comm *c, bool is_transfer, const nccl_event *event);
void *nb_begin_channel(recorder *r, comm *c, const nccl_event *event);
void nb_end_channel(recorder *r, uint64_t number, uint64_t gpu_time);

// network.c
uint64_t nb_count_transfer(recorder *r, comm *c, int peer, bool is_send);
void *nb_begin_proxy(recorder *r, comm *c, const nccl_event *event);
void *nb_begin_step(recorder *r, const nccl_event *event);
void nb_move_step(recorder *r, uint64_t index, int state, const nccl_detail *detail);
void nb_end_step(recorder *r, uint64_t index);
uint32_t nb_read_links(recorder *r, file_link *entries);
void nb_drop_steps(recorder *r, uint32_t comm_id);
void nb_drop_links(recorder *r, uint32_t comm_id);

// ring.c
uint64_t nb_add_op(recorder *r, call_part *call, uint64_t previous);
op *nb_find_op(recorder *r, uint64_t number);
bool nb_is_open(const op *o, uint64_t ended_kernels);
void nb_write_part(recorder *r, uint64_t number, size_t offset, const void *part, size_t bytes);
void nb_reach(recorder *r, op *o, uint64_t number, uint8_t stage, uint64_t time);

// state.c
size_t nb_make_state(recorder *r, file_state *state, uint64_t *first_open);

// file.c
bool nb_start_writer(recorder *r);
void nb_write_now(recorder *r);
struct timespec nb_deadline(clockid_t clock, uint64_t wait);

#pragma GCC visibility pop

// ended_kernels gives the number of a communicator's last kernel that must have ended. They run one after another.
static inline uint64_t ended_kernels(const comm *c) {
  uint64_t begun = GET(c->begun_kernel);
  return begun ? begun - 1 : 0;
}

#endif
