// What the C core offers to Go, and what its files share.
//
// Every name that the linker sees, except the tuner's, starts with nb_. The executable exports its symbols, so a name
// that NCCL also uses would take the place of NCCL's own.
#ifndef NB_CORE_H
#define NB_CORE_H

#include <stdlib.h>

#include "api.h"

enum { NB_MOST_SPLITS = 64, NB_KERNELS = 2 };
// The room for a check's tally, at the start of a rank's scratch memory.
enum { NB_TALLY_BYTES = 256 };

// How many modules the kernels that stand in for NCCL's calls may have.
enum { NB_MOST_MODULES = 16 };

// A load is compute on a stream of its own: a product of matrices if blas is set, and otherwise a copy.
typedef struct {
  const nb_blas *blas;
  int m, n, k;
  int type, compute; // a cudaDataType and a cublasComputeType_t
  size_t bytes[3];   // of the two inputs and the output, which lie in memory in this order
  nb_handle stream, handle;
  nb_address memory;
} nb_load;

// What it takes to delay a rank: the kernels of internal/delay, and the stream, memory and launch of the crowd.
typedef struct {
  nb_handle hold_up, crowd, stream;
  nb_address memory;
  size_t flag_bytes;
  unsigned blocks, threads;
} nb_delay;

// One rank's device state.
typedef struct {
  int ordinal; // the CUDA device
  int rank;    // within the communicator
  nb_handle context;
  nb_handle stream; // NULL for the null stream
  nb_handle comm, module, kernels[NB_KERNELS];
  nb_address buffers[2]; // the input and the output
  int plain_buffers;     // takes the buffers from CUDA even where NCCL has an allocator
  nb_handle registrations[2];
  nb_address scratch; // the check's tally, then the buffers of the aligning collective
  nb_address tallies; // one for each operation of a stream
  size_t tally_bytes;
  nb_handle splits[NB_MOST_SPLITS]; // NULL where the rank is in none of a split's communicators
  int split_count;
  nb_load load;
  nb_delay delay;
  const void *device_comm; // the ncclDevComm of the user's kernel, or NULL
  nb_handle kernel_modules[NB_MOST_MODULES];
  int kernel_module_count;
  nb_address barrier; // where the built-in kernels meet
  nb_handle barrier_window;

  // For the current batch.
  int fault;
  int64_t issued; // counts operations, and is read by other threads
  nb_handle *events, graph, executable;
  size_t event_count;
  int stages;      // how many have been timed
  double load_end; // when the rank's loads were seen to be done; negative while they are awaited
} nb_rank;

enum { NB_NO_CULPRIT = -1 };

// A team is the ranks that one thread drives. A function that takes a team returns 0, or else -1 with the failure
// described in the team.
typedef struct {
  const nb_cuda *cuda;
  const nb_nccl *nccl;
  nb_rank *ranks;
  int count;
  const int *aborted; // set by another thread to end all waiting
  int teams;          // how many teams the process's ranks are divided into
  int64_t *arrivals;  // counts the arrivals of all the teams at nb_meet

  char failure[768];
  int culprit; // the index in ranks of the rank that failed, or NB_NO_CULPRIT
} nb_team;

// The macros below need a team named t in scope.

// CUDA and NCCL make a call on behalf of the rank r, which may be NULL. If it fails, the calling function returns -1.
#define CUDA(r, call, ...)                                    \
  do {                                                        \
    int status_ = t->cuda->call(__VA_ARGS__);                 \
    if (status_) return nb_cuda_failed(t, r, #call, status_); \
  } while (0)
#define NCCL(r, call, ...)                                    \
  do {                                                        \
    int status_ = t->nccl->call(__VA_ARGS__);                 \
    if (status_) return nb_nccl_failed(t, r, #call, status_); \
  } while (0)
// TRY passes on the failure of another function of the core.
#define TRY(step)        \
  do {                   \
    if (step) return -1; \
  } while (0)
#define EACH_RANK(r) for (nb_rank *r = t->ranks; r < t->ranks + t->count; r++)

// ---- load.c

// nb_open is dlopen. If it returns NULL, it has written the reason to failure.
void *nb_open(const char *name, int global, char *failure, size_t room);
// nb_file_of gives the path of the file that really defines a library's symbol, or NULL.
const char *nb_file_of(void *library, const char *symbol);
// The binders fill a table of functions. They return the first required symbol that is missing, or NULL.
const char *nb_bind_cuda(void *library, nb_cuda *cuda);
const char *nb_bind_nccl(void *library, nb_nccl *nccl);
const char *nb_bind_blas(void *library, nb_blas *blas);
// nb_nccl_version gives NCCL's version code, or 0 if NCCL is too old to tell it.
int nb_nccl_version(const nb_nccl *nccl);

// ---- failure.c

// These describe a failed call in the team, blame the rank r unless it is NULL, and return -1.
int nb_cuda_failed(nb_team *t, const nb_rank *r, const char *call, int status);
int nb_nccl_failed(nb_team *t, const nb_rank *r, const char *call, int status);
// nb_fail_team describes a failure that is no one rank's, and returns -1.
int nb_fail_team(nb_team *t, const char *why);

// ---- setup.c

// What the driver says of one GPU.
typedef struct {
  char name[256];
  unsigned char uuid[16];
  int domain, bus, slot; // its PCI address
  int major, minor;      // its compute capability
  int integrated;        // set if it uses the host's memory
} nb_device;

enum { NB_LEFT_TO_NCCL = -1 };

// A group is the communicator to be made, with the settings of its config.
typedef struct {
  nb_unique_id id;
  int ranks;
  int version;                         // of the config to pass, or 0 to pass none
  int cta_policy, peers;               // or NB_LEFT_TO_NCCL
  int contexts, share, nvlink_centric; // 0 leaves them to NCCL
} nb_group;

// nb_config_for gives the ncclConfig_t of a group. Whatever the group does not set is left to NCCL.
nb_config nb_config_for(const nb_group *g);

// nb_start_driver and nb_describe need no ranks in the team, and make no context.
int nb_start_driver(nb_team *t, int *version, int *devices);
int nb_describe(nb_team *t, int ordinal, nb_device *d);
// nb_attach gives each rank its device's primary context and, unless null_stream is set, a stream.
int nb_attach(nb_team *t, int null_stream);
// nb_load_kernel makes the named kernel of the PTX the entry kernels[index] of the team's first rank.
int nb_load_kernel(nb_team *t, const char *ptx, int index, const char *name);
int nb_new_id(nb_team *t, nb_unique_id *id);
int nb_connect(nb_team *t, const nb_group *g);
// nb_split takes two numbers for each rank: its colour, or -1 to join no communicator, and its key.
int nb_split(nb_team *t, const int *colours_and_keys);
// nb_free_memory writes how many bytes each rank's device has left.
int nb_free_memory(nb_team *t, size_t *bytes);
// nb_allocate gives each rank its two buffers, and scratch memory for a communicator of the given number of ranks.
int nb_allocate(nb_team *t, const size_t bytes[2], int ranks);
// A registration is numbered as in results.Settings, where 0 is none.
int nb_register(nb_team *t, const size_t bytes[2], int registration);
// nb_disconnect undoes nb_connect, nb_split and nb_register. nb_release frees all else that the ranks hold.
int nb_disconnect(nb_team *t, int registration);
int nb_release(nb_team *t);
// nb_abort aborts all the ranks' communicators, and ignores failures.
void nb_abort(nb_team *t);

// ---- change.c, whose functions serve the team's first rank

// The acts have the numbers of backend.Act.
enum { NB_CREATE, NB_SPLIT, NB_SHRINK, NB_GROW, NB_FINALIZE, NB_DESTROY, NB_ABORT };

// A change is a backend.Change.
typedef struct {
  int act, child, kept, abort;
  int scalable; // creates with ncclCommInitRankScalable
  int id_count;
  nb_group group;
  double seconds; // the outcome: how long NCCL's call took
} nb_change;

int nb_make_change(nb_team *t, nb_change *c, const nb_unique_id *ids);
// nb_growth_id gives the id by which further ranks join the rank's communicator.
int nb_growth_id(nb_team *t, nb_unique_id *id);

// ---- memory.c

// nb_launch enqueues one of the kernels of the team's first rank. task points to the kernel's one argument.
int nb_launch(nb_team *t, nb_handle stream, int kernel, unsigned blocks, unsigned threads, void *task);
// nb_zero and nb_read work on the null stream of the team's first rank.
int nb_zero(nb_team *t, nb_address at, size_t bytes);
int nb_read(nb_team *t, void *to, nb_address from, size_t bytes);
// nb_clear_tallies gives each of the team's ranks the given bytes of zeroed tallies, in stream order.
int nb_clear_tallies(nb_team *t, size_t bytes);

// ---- launch.c, whose functions serve the team's first rank

// How many types NCCL has, the threads in each block of a kernel, and the room for a kernel's last argument.
enum { NB_TYPES = 12, NB_KERNEL_THREADS = 512, NB_COMM_BYTES = 1024 };

// A kernel stands in for NCCL's calls on one rank. It takes the seven arguments of nccl-tests' kernels: the window
// and the offset of its input, those of its output, the count, the root, and a description of the communicator.
typedef struct {
  nb_handle functions[NB_TYPES]; // by NCCL's number for the type; NULL for a type that it will not be launched with
  unsigned blocks;
  nb_address windows[2];            // what it is given for each of the two buffers
  uint64_t comm[NB_COMM_BYTES / 8]; // the last argument, of which the driver takes as much as the kernel declares
} nb_kernel;

// nb_load_module loads PTX or a cubin, which nb_release unloads.
int nb_load_module(nb_team *t, const void *image, nb_handle *module);
int nb_find_function(nb_team *t, nb_handle module, const char *name, nb_handle *function);
int nb_count_multiprocessors(nb_team *t, int *count);

// The most threads that a function's block can have, and the registers that each thread takes.
typedef struct {
  int threads, registers;
} nb_limits;

int nb_limits_of(nb_team *t, nb_handle function, nb_limits *limits);
// nb_resident_blocks gives how many blocks of a kernel the GPU holds at once, for the type that takes most room.
int nb_resident_blocks(nb_team *t, const nb_kernel *k, int *blocks);

// ---- builtin.c

// nb_make_barrier gives each rank a zeroed window for the built-in kernels' barrier. It also makes a flag in the host's
// memory, which the kernels can read at the same address.
int nb_make_barrier(nb_team *t, size_t bytes, int **aborted);

// The rest serve the team's first rank.

// nb_peer_addresses gives the address of each rank's copy of a window, or 0 for a rank that is out of reach.
int nb_peer_addresses(nb_team *t, nb_handle window, int ranks, nb_address *addresses);
int nb_has_multimem(nb_team *t, int *supported);
// nb_multimem_address gives the address of all copies of a window at once. A communicator's first call is collective.
int nb_multimem_address(nb_team *t, nb_handle window, nb_address *address);

// ---- userkernel.c

// nb_create_device_comms makes an ncclDevComm the last argument of each rank's kernel. nb_disconnect destroys them.
int nb_create_device_comms(nb_team *t, const void *requirements, nb_kernel *kernels);

// ---- delay.c, whose first three functions serve the team's first rank

// nb_prepare_delay gives the crowd its stream, its memory, and so many blocks for each multiprocessor.
int nb_prepare_delay(nb_team *t, int blocks_each, size_t bytes);
// nb_hold_up keeps the rank's stream busy.
int nb_hold_up(nb_team *t, uint64_t nanoseconds);
// nb_crowd slows down the kernel that the rank is running after the given nanoseconds.
int nb_crowd(nb_team *t, uint64_t after, uint64_t nanoseconds);
// nb_await_crowds returns when no rank's crowd is left. A crowd waits for nothing, so that is soon.
int nb_await_crowds(nb_team *t);
int nb_release_delay(nb_team *t, nb_rank *r);

// ---- beside.c

// nb_prepare_loads gives each rank's load its stream, its memory and, for a gemm, a cuBLAS handle.
int nb_prepare_loads(nb_team *t);
// nb_enqueue_loads enqueues each rank's load count times.
int nb_enqueue_loads(nb_team *t, int64_t count);
int nb_release_load(nb_team *t, nb_rank *r);

// ---- tuner.c

// How many collectives NCCL asks a tuner about.
enum { NB_TUNED = 5 };

// A choice tells the tuner what to pick, as a backend.Choice does, and keeps what the tuner then met. Its sets have
// the bits of backend.Choices.
typedef struct {
  unsigned turn;
  int usual;    // takes NCCL's own choice instead of the turn
  int channels; // or 0 to leave their number to NCCL

  // From 2.31 NCCL asks more than once for an operation. The main question is the one with most offers and, among
  // equals, the fewest bytes. The next four fields describe it.
  int nodes;
  size_t bytes;
  uint64_t main_offered, main_chosen;
  // These gather all the questions, by NCCL's number for the collective.
  uint64_t offered[NB_TUNED], chosen[NB_TUNED];
} nb_choice;

// nb_steer says how the process's next calls choose. NULL leaves the choice to NCCL.
void nb_steer(nb_choice *choice);

// ---- crash.c

// nb_report_crashes has any later crash inside a library reported as that library's. It may be called again.
void nb_report_crashes(void);

// ---- graph_threads.c

// The launchers are the threads that launch the graphs of a team's ranks.
typedef struct nb_launchers nb_launchers;

// nb_start_launchers readies the team's ranks, whose graphs are instantiated, for total launches each.
// nb_stop_launchers must follow it, even if it failed.
int nb_start_launchers(nb_team *t, int total, nb_launchers **made);
// nb_launch_graphs returns when every rank has launched its graph the given number of further times.
int nb_launch_graphs(nb_launchers *all, int times);
void nb_stop_launchers(nb_launchers *all);

// ---- batch.c

// The verbs have the numbers of backend.Verb.
enum {
  NB_ALL_REDUCE,
  NB_ALL_GATHER,
  NB_REDUCE_SCATTER,
  NB_BROADCAST,
  NB_REDUCE,
  NB_ALL_TO_ALL,
  NB_GATHER,
  NB_SCATTER,
  NB_SEND,
  NB_RECEIVE,
  NB_COPY,
  NB_PUT,
  NB_WAIT,
  NB_LAUNCH,
};
// The faults have the numbers of backend.Fault.
enum { NB_HEALTHY, NB_SLOW, NB_HANG };
// This is elem.MulSum, the one reduction that has no number of NCCL's.
enum { NB_MUL_SUM = 5 };
// A team that is the whole communicator has nobody to align with.
enum { NB_NO_ALIGNMENT = -1 };

// A call is a backend.Call of one of the team's ranks, with its places turned into addresses.
typedef struct {
  int verb;
  int rank; // indexes the team's ranks
  int peer;
  int split; // counts from 1; 0 is the whole communicator
  int context;
  // A put's field to, and a launch's fields from and to, are offsets into the windows of these buffers.
  int from_window, to_window;
  nb_kernel *kernel; // of a launch
  int datatype, element_size, op;
  int reduction;   // what NCCL is given for op; the core sets it
  uint64_t scalar; // the rank's multiplier under NB_MUL_SUM
  int64_t stage;
  nb_address from, to;
  size_t count;
} nb_call;

// A batch is a backend.Batch.
typedef struct {
  int timed;
  int align; // a verb, or NB_NO_ALIGNMENT
  int iters, aggregate, blocking;
  int graph; // how often the graph is launched, or 0 for no graph
  int per_iter;
  int calls;     // how many the team makes in one operation
  int stages;    // if each stage is to be timed, the most that one rank has calls in
  int64_t loads; // in each iteration
  uint64_t stride, strides;
  double total, host, load; // the outcome, in seconds
} nb_batch;

// nb_now reads the monotonic clock, in seconds.
double nb_now(void);
// nb_wait returns when every rank's stream is idle, and nb_await_loads when every rank's loads are done.
int nb_wait(nb_team *t);
int nb_await_loads(nb_team *t);
// nb_run runs a batch, whose calls are in order of stage. For each rank in turn, iter_ms gets the milliseconds of the
// iterations if per_iter is set, and otherwise of the timed stages.
int nb_run(nb_team *t, nb_batch *b, nb_call *calls, float *iter_ms);

// The rest are the parts of Backend.Stream. All of a process's teams must call them in the same order.

// nb_meet returns when the process's other teams have called it too. It does not use the GPU.
int nb_meet(nb_team *t);
// nb_step enqueues the calls of one step, and its loads, under the given choice of the tuner.
int nb_step(nb_team *t, nb_call *calls, int count, nb_choice *choice, int loads);
// nb_begin_capture starts to record the steps in graphs. nb_play_capture ends the record, and runs the graphs once.
int nb_begin_capture(nb_team *t);
int nb_play_capture(nb_team *t);

#endif
