// What the stand-in job's two halves share: job.c is the program, and nccl.c is its NCCL and GPU.
#define _GNU_SOURCE
#include "../../src/profiler.h"
#include <pthread.h>
#include <stdatomic.h>

enum { MOST_RANKS = 64, QUEUE = 64 };

// The arguments, which job.c describes.
typedef struct {
  long interface, ranks, rank, threads, per_host, hash, comms, ops, count, every, ahead, network, transfers, self,
      tree, broadcast, hidden, partial, override, graph, plain, nonblocking, relay, fork, culprit, at, ms, meanwhile,
      waited, hold, abort, nested;
  const char *fault, *meet, *until;
} arguments;
extern arguments job;

// A meeting is the memory that all ranks share.
typedef struct {
  struct {
    // A test reads the first rank's first count from the file that meet names.
    _Atomic long ended, called, arrived, sent; // counts of operations
    _Atomic long arrived_as[2];                // what the last two were
    _Atomic long created;
    _Atomic bool stuck;
  } ranks[MOST_RANKS];
  _Atomic bool aborted;
} meeting;
extern meeting *shared;

// A task is one call, as NCCL keeps it.
typedef struct {
  const char *verb;
  size_t count;
  int peer;
  bool silent; // NCCL gives no event after its call
  void *call, *planned;
} task;

// A kernel is the tasks of one group.
typedef struct {
  long number; // the operation's place in the job
  task tasks[2];
  int count, mask;
  bool captured, plan_on_gpu;
} kernel;

// A rank is one member of one communicator.
typedef struct {
  int number;
  void *context;
  _Atomic uint64_t seq;
  bool out_of_step;    // NCCL's count of kernel events is behind the GPU's
  pthread_t gpu;
  kernel queue[QUEUE];
  _Atomic long queued, done;
  _Atomic bool closing;
} rank;

// job.c
bool fault_is(const char *kind, long number);
bool is_culprit(const rank *r, const char *kind, long number);
void sleep_us(long microseconds);
void nap(long tries);
void stick(rank *r);

// nccl.c
void load_plugin(void);
void create(rank *r, int number, uint64_t hash);
void call(rank *r, kernel *k);
void replay(rank *r, kernel k, long number);
void wait_for_gpu(rank *r, long leaving);
void destroy(rank *r);
void work_elsewhere(long operations);
