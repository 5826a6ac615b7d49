// An NCCL for the ranks of one process, which reduces only float sums. An
// operation is done when the last rank that takes part in it has called.
//
//   STUB_VERSION  what ncclGetVersion returns (23007)
//   STUB_FAIL     a call that fails, as CALL or CALL:DEVICE
//   STUB_FAULT    what a collective does wrong: drop, double, overrun, underrun, clobber, stale or hang.
//                 With segfault or abort, its call crashes.
//                 These flip a bit on the last rank, but only sometimes: rare, load (right behind
//                 another operation), group (behind another in its group), graph and ll128.
//                 Under the tree, reorder adds in another order each time, and diverge on each rank.
//                 A put may be short, or go astray by an element. With uneven, rank 2's windows lie out of step.
//   STUB_LEAK     what a communicator on device 1 leaves behind: gpu, host, file or, in the file STUB_SHM, shm.
//                 With nothing, it uses memory on a new thread and frees it.
//   STUB_LEAK_AT  the only number of ranks at which it does
//   STUB_MOST     the most ranks that a communicator can be made with
//   STUB_LATE     the device that the log says the others waited for
//   STUB_START    the microseconds that each rank's set-up takes under clock.c
//   STUB_EVERY    how many operations a rare fault takes (50)
//   STUB_TRACE    1 prints the calls that set things up and tear them down, and 2 device 0's operations too
//   STUB_JOB      1 fails what only nccl-tests asks for: NVLink-centric scheduling, a limit on peers, ncclMemAlloc
//   STUB_P2P      how many neighbouring ranks can reach each other's windows (all)
//   STUB_NVLS     1 offers multimem
//   STUB_NULL     1 registers no buffer and makes no window, and says that all is well
#define _GNU_SOURCE
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../api.h"
#include "stub.h"

enum { CUDA_ERROR = 1, SYSTEM_ERROR = 2, INVALID_ARGUMENT = 4, MOST = 64, CONTEXTS = 4 };

enum { NO_REDUCTION = -1, ID_MARK = 7 };

enum kind {
  ALL_REDUCE,
  ALL_GATHER,
  REDUCE_SCATTER,
  BROADCAST,
  REDUCE,
  ALL_TO_ALL,
  GATHER,
  SCATTER,
  SEND,
  RECEIVE,
  PUT,
  WAIT
};

// An op is one rank's call. It waits in one of the rank's queues until the calls that it needs have come.
typedef struct op {
  enum kind kind;
  char *from, *to;
  size_t bytes;
  int root;    // or the peer
  int context; // of a put or wait
  stream *stream;
  struct comm *comm;
  int rank;
  int group;    // numbers the NCCL group that it came in
  int grouped;  // is set behind another operation in its group
  int captured; // is set in a graph
  int loaded;   // is set right behind another operation on its stream
  choice chosen;
  struct op **queue;
  struct op *next;
} op;

// A communicator is the comms of all its ranks.
typedef struct communicator {
  int ranks;
  struct comm *comms[MOST];
} communicator;

// A comm is one rank's handle on a communicator: an ncclComm_t.
typedef struct comm {
  context *owner;
  communicator *communicator;
  int rank, groups;
  void *tuner;
  op *collectives, *sends[MOST], *receives[MOST];
  // These hold its part in a split, until all have come.
  struct comm **child;
  int colour, key;
  // signals counts the signals that have come and have not been waited for, by peer and context.
  int signals[MOST][CONTEXTS], contexts;
  op *waits;
  // unacknowledged is set from a put in a graph until the peer has waited for it, by peer and context.
  char unacknowledged[MOST][CONTEXTS];
  // one_sided is set once the rank has come to the set-up of one-sided calls.
  int one_sided;
  // multimem is set once the rank has asked for a multimem address.
  int multimem;
  void *windows[2];
  int window_count, finalized;
} comm;

static int collectives_done; // counts the collectives with data
// lock guards all communicators and their queues.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

#define TRACE(...) (void)(stub_setting("STUB_TRACE", 0) && fprintf(stderr, __VA_ARGS__))

static int has_fault(const char *name) { return getenv("STUB_FAULT") && !strcmp(getenv("STUB_FAULT"), name); }

// LOCKED evaluates step under the lock.
#define LOCKED(step)             \
  ({                             \
    pthread_mutex_lock(&lock);   \
    int status = (step);         \
    pthread_mutex_unlock(&lock); \
    status;                      \
  })

int ncclGetVersion(int *v) {
  *v = stub_setting("STUB_VERSION", 23007);
  return 0;
}

// An id's first byte numbers its communicator, and the others hold a mark that shows that it arrived whole.
int ncclGetUniqueId(nb_unique_id *id) {
  static char made;
  memset(id, ID_MARK, sizeof *id);
  id->bytes[0] = made++;
  return 0;
}

const char *ncclGetErrorString(int e) {
  return e == SYSTEM_ERROR ? "unhandled system error" : e == CUDA_ERROR ? "unhandled cuda error" : "invalid argument";
}

// The parts share the types and static functions above. With OLD they leave out every optional symbol.
#include "nccl_operations.h"
#include "nccl_one_sided.h"
#include "nccl_pointers.h"
#include "nccl_communicators.h"

int ncclGroupStart(void) {
  depth++;
  return 0;
}

int ncclGroupEnd(void) {
  memset(in_group, 0, sizeof in_group);
  if (depth == 0) return INVALID_ARGUMENT;
  if (--depth == 0) set_up_one_sided();
  return 0;
}
