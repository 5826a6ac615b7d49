// The bytes of a recording. docs/formats.md describes them, and results/trace/recording/internal/layout is this
// file's twin in Go. Times are nanoseconds since the header's start, by the monotonic clock.
#ifndef NB_FORMAT_H
#define NB_FORMAT_H
#include <stddef.h>
#include <stdint.h>

_Static_assert(sizeof(void *) == 8 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a 64-bit little-endian machine");

#define FORMAT_MAGIC "\x89NCCLREC"
#define NO_SEQ UINT64_MAX
#define NO_OP UINT64_MAX
enum { FORMAT_VERSION = 1, NO_RANK = -1, MOST_COMMS = 1024, MOST_LINKS = 4096 };

enum { LEVEL_CALLS = 1, LEVEL_KERNELS, LEVEL_REPLAYS };

// Why an operation is not followed on the GPU.
enum {
  FOLLOWED,
  BLIND_LEVEL,
  BLIND_CAPTURE,
  BLIND_BROADCAST,
  BLIND_HIDDEN,
  BLIND_OVERRIDDEN,
  BLIND_OLD_NCCL,
  BLIND_SELF_SEND,
  BLIND_OUT_OF_STEP,
};

enum {
  VERB_ALL_REDUCE = 1,
  VERB_ALL_GATHER,
  VERB_REDUCE_SCATTER,
  VERB_BROADCAST,
  VERB_REDUCE,
  VERB_SEND,
  VERB_RECEIVE,
  VERB_ALL_TO_ALL,
  VERB_GATHER,
  VERB_SCATTER,
  VERBS,
};

enum { ALGORITHM_RING = 1 };

// What a network step waits for.
enum { FOR_GPU, FOR_PEER, ON_WIRE, WAITS };

// A plan's flags say whether it is in place, and above that why it is not followed.
enum { PLAN_IN_PLACE = 1, PLAN_BLIND_SHIFT = 4 };

typedef struct {
  char magic[8];
  uint32_t version, spare;
  uint64_t seal;
  int64_t started; // since 1970
  uint32_t area_bytes, slots;
  int32_t pid, launcher_rank;
  uint32_t nccl, interface;
  uint8_t level, copied, unused[70];
  char host[128];
} file_header;

// An operation has one slot of the ring. Each of the slot's parts is written once, and begins with a seal.
typedef struct {
  uint64_t seal, time, count, seq, group, replay;
  uint32_t comm;
  int32_t root;
  uint32_t stream;
  uint8_t verb, type, captured, blind;
} call_part;

typedef struct {
  uint64_t seal, time;
} stage_part;

typedef struct {
  uint64_t seal, kernel, seq; // seq and peer are those of a send or a receive
  int32_t peer;
  uint8_t algorithm, protocol, channels, flags;
} plan_part;

typedef struct {
  uint64_t seal, time, gpu_start, gpu_end;
} done_part;

typedef struct {
  call_part call;
  stage_part connecting, launching, launched, running;
  plan_part plan;
  done_part done;
} file_slot;

// A state is followed by its communicators and then by its links.
typedef struct {
  uint64_t seal, serial, alive, taken, operations, lost_comms, lost_events, relayed;
  uint32_t comms, links;
  int32_t exit_code;
  uint8_t exited, shares_ranks, unused[18];
} file_state;

typedef struct {
  uint32_t id;
  int32_t rank, size, nodes;
  uint64_t hash, created, closed, last_call, progress;
  uint64_t collectives, finished, transfers, captures, replayed, ended_kernels;
  uint8_t blind, miscounted, may_still_run, unused[13];
  char name[32];
  uint64_t oldest_number;
  file_slot oldest;
} file_comm;

typedef struct {
  uint32_t comm;
  int32_t peer;
  uint64_t calls, steps, bytes, wire, busy, peer_wait, changed, stalled;
  uint64_t waiting_op; // the number of the oldest operation with an unfinished step, or NO_OP
  uint32_t waiting[WAITS];
  uint8_t send, unused[3];
} file_link;

_Static_assert(sizeof(file_header) == 256 && sizeof(file_slot) == 192 && sizeof(file_state) == 96 &&
                   sizeof(file_comm) == 352 && sizeof(file_link) == 96,
               "the format's sizes");

// The header is followed by the count of slots taken, two areas that take turns to hold the state, and the ring.
enum {
  TAKEN_AT = 256,
  STATES_AT = 512,
  AREA_BYTES = sizeof(file_state) + MOST_COMMS * sizeof(file_comm) + MOST_LINKS * sizeof(file_link),
  RING_AT = STATES_AT + 2 * AREA_BYTES,
};

// A word is any 8 bytes of a record.
typedef uint64_t __attribute__((may_alias)) word;

// check_of gives the low half of a record's seal, from the words after the seal. It is never 0, which marks a record
// that is being written. In the ring, the high half is the lap, counted from 1.
static inline uint32_t check_of(uint64_t seed, const void *record, size_t bytes) {
  const uint64_t multiplier = 0x9e3779b97f4a7c15;
  const word *words = record;
  uint64_t sum = (seed + 1) * multiplier;
  for (size_t i = 1; i < bytes / sizeof(word); i++) {
    sum = (sum ^ words[i]) * multiplier;
    sum ^= sum >> 32;
  }
  return (uint32_t)sum ? (uint32_t)sum : 1;
}

#endif
