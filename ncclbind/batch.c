// Runs and times a batch of operations. The file goes from the bottom up: waiting, issuing calls, timing on a stream,
// timing as a graph, and last nb_run.
//
// Whatever happens between two readings of the clock shows in the results. Nothing there may allocate, log or block,
// and a context is switched only where a team has several ranks.
#include <sched.h>
#include <time.h>
#include <unistd.h>

#include "core.h"

// CU_STREAM_CAPTURE_MODE_THREAD_LOCAL.
enum { CAPTURE_THREAD_LOCAL = 1 };
// Two values of a batch's blocking: results.BlockingBarrier and results.BlockingUntimedBarrier. Every value but 0 waits
// for each iteration.
enum { BARRIER_EACH = 1, UNTIMED_BARRIER_EACH = 3 };

double nb_now(void) {
  struct timespec ts;
  clock_gettime(CLOCK_MONOTONIC, &ts);
  return (double)ts.tv_sec + 1e-9 * (double)ts.tv_nsec;
}

static int aborted(const nb_team *t) { return __atomic_load_n(t->aborted, __ATOMIC_RELAXED); }

static nb_handle comm_of(const nb_rank *r, int split) { return split ? r->splits[split - 1] : r->comm; }

// poll_ranks is one round of a wait. It looks for NCCL's asynchronous errors on every rank, since the rank that failed
// may not be the one that is waited for. It also notes when each rank's loads have ended.
static int poll_ranks(nb_team *t) {
  int status;
  if (aborted(t)) return nb_fail_team(t, "aborted");
  EACH_RANK(r) {
    for (int split = 0; split <= r->split_count; split++) {
      if (!comm_of(r, split)) continue;
      NCCL(r, ncclCommGetAsyncError, comm_of(r, split), &status);
      if (status && status != NB_NCCL_IN_PROGRESS) return nb_nccl_failed(t, r, "ncclCommGetAsyncError", status);
    }
    if (r->load_end >= 0) continue;
    status = t->cuda->cuStreamQuery(r->load.stream);
    if (status == NB_CUDA_NOT_READY) continue;
    if (status) return nb_cuda_failed(t, r, "cuStreamQuery", status);
    r->load_end = nb_now();
  }
  sched_yield(); // NCCL's proxy thread may need this core
  return 0;
}

int nb_await_loads(nb_team *t) {
  EACH_RANK(r) {
    while (r->load_end < 0) TRY(poll_ranks(t));
  }
  return 0;
}

// nb_wait polls until every rank's stream is idle. A blocking wait would miss
// NCCL's asynchronous errors, and could not be aborted.
int nb_wait(nb_team *t) {
  EACH_RANK(r) {
    if (!r->stream) CUDA(r, cuCtxSetCurrent, r->context); // the null stream is that of the current context
    for (;;) {
      int status = r->fault == NB_HANG ? NB_CUDA_NOT_READY : t->cuda->cuStreamQuery(r->stream);
      if (status == 0) break;
      if (status != NB_CUDA_NOT_READY) return nb_cuda_failed(t, r, "cuStreamQuery", status);
      TRY(poll_ranks(t));
      if (r->fault == NB_HANG) usleep(1000);
    }
  }
  // A built-in kernel that was told to give up has ended without doing its work.
  return aborted(t) ? nb_fail_team(t, "aborted") : 0;
}

// Every meeting adds one arrival for each team, so a meeting is complete at the next multiple of the number of teams.
int nb_meet(nb_team *t) {
  int64_t before = __atomic_fetch_add(t->arrivals, 1, __ATOMIC_ACQ_REL);
  int64_t complete = (before / t->teams + 1) * t->teams;
  while (__atomic_load_n(t->arrivals, __ATOMIC_ACQUIRE) < complete) {
    if (aborted(t)) return nb_fail_team(t, "aborted");
    sched_yield();
  }
  return 0;
}

// launch_kernel enqueues a kernel that stands in for a call of NCCL's, between two offsets into the call's windows.
static int launch_kernel(nb_team *t, nb_rank *r, const nb_call *c, size_t from, size_t to) {
  nb_kernel *k = c->kernel;
  size_t count = c->count;
  int root = c->peer;
  void *arguments[] = {&k->windows[c->from_window], &from, &k->windows[c->to_window], &to, &count, &root, k->comm};
  if (t->count > 1) CUDA(r, cuCtxSetCurrent, r->context);
  CUDA(r, cuLaunchKernel, k->functions[c->datatype], k->blocks, 1, 1, NB_KERNEL_THREADS, 1, 1, 0, r->stream, arguments,
       NULL);
  return 0;
}

// make_call enqueues one call, with its places moved on by shift bytes. A rank that acts out a hang enqueues nothing.
static int make_call(nb_team *t, const nb_call *c, uint64_t shift) {
  nb_rank *r = &t->ranks[c->rank];
  nb_address from = c->from + shift, to = c->to + shift;
  nb_handle comm = comm_of(r, c->split);
  int type = c->datatype;
  if (r->fault == NB_HANG) return 0;
  switch (c->verb) {
  case NB_ALL_REDUCE: NCCL(r, ncclAllReduce, from, to, c->count, type, c->reduction, comm, r->stream); break;
  case NB_ALL_GATHER: NCCL(r, ncclAllGather, from, to, c->count, type, comm, r->stream); break;
  case NB_REDUCE_SCATTER: NCCL(r, ncclReduceScatter, from, to, c->count, type, c->reduction, comm, r->stream); break;
  case NB_BROADCAST: NCCL(r, ncclBroadcast, from, to, c->count, type, c->peer, comm, r->stream); break;
  case NB_REDUCE: NCCL(r, ncclReduce, from, to, c->count, type, c->reduction, c->peer, comm, r->stream); break;
  case NB_ALL_TO_ALL: NCCL(r, ncclAlltoAll, from, to, c->count, type, comm, r->stream); break;
  case NB_GATHER: NCCL(r, ncclGather, from, to, c->count, type, c->peer, comm, r->stream); break;
  case NB_SCATTER: NCCL(r, ncclScatter, from, to, c->count, type, c->peer, comm, r->stream); break;
  case NB_SEND: NCCL(r, ncclSend, from, c->count, type, c->peer, comm, r->stream); break;
  case NB_RECEIVE: NCCL(r, ncclRecv, to, c->count, type, c->peer, comm, r->stream); break;
  case NB_PUT:
    // Each context has the signal of its own number.
    NCCL(r, ncclPutSignal, from, c->count, type, c->peer, r->registrations[c->to_window], to, c->context, c->context, 0,
         comm, r->stream);
    break;
  case NB_COPY:
    if (t->count > 1) CUDA(r, cuCtxSetCurrent, r->context);
    CUDA(r, cuMemcpyDtoDAsync_v2, to, from, c->count * c->element_size, r->stream);
    break;
  case NB_LAUNCH: return launch_kernel(t, r, c, from, to);
  default: return nb_fail_team(t, "the NCCL backend does not know one of the batch's calls");
  }
  return 0;
}

// issue_waits takes a stage of waits for puts. Each rank's waits, which are neighbours in calls, become one call of
// ncclWaitSignal.
static int issue_waits(nb_team *t, const nb_call *calls, int count) {
  nb_signals due[count];
  for (int i = 0, listed = 0; i < count; i++) {
    nb_rank *r = &t->ranks[calls[i].rank];
    due[listed++] = (nb_signals){
        .count = 1, .peer = calls[i].peer, .signal = calls[i].context, .context = calls[i].context};
    // The list ends with the rank's last wait, or where the next operation of a group begins with the first wait again.
    const nb_call *next = &calls[i + 1];
    int same_rank = i + 1 < count && next->rank == calls[i].rank;
    if (same_rank && (next->peer != due[0].peer || next->context != due[0].context)) continue;
    if (r->fault != NB_HANG) NCCL(r, ncclWaitSignal, listed, due, r->comm, r->stream);
    listed = 0;
  }
  return 0;
}

// record_stage_end records an event on each rank that has a call in a stage. A rank's calls are neighbours.
static int record_stage_end(nb_team *t, const nb_call *calls, int count) {
  for (int i = 0; i < count; i++) {
    nb_rank *r = &t->ranks[calls[i].rank];
    if (i && calls[i].rank == calls[i - 1].rank) continue;
    if (t->count > 1) CUDA(r, cuCtxSetCurrent, r->context);
    CUDA(r, cuEventRecord, r->events[++r->stages], r->stream);
  }
  return 0;
}

// issue enqueues the operations numbered first to first+count-1, and one iteration's loads. Each stage is one NCCL
// group, unless it is a single call or has launches of kernels.
static int issue(nb_team *t, const nb_batch *b, const nb_call *calls, uint64_t first, int count) {
  // Counted beforehand, so that a rank blocked inside NCCL is ahead of one that never came.
  EACH_RANK(r) {
    if (r->fault != NB_HANG) __atomic_store_n(&r->issued, r->issued + count, __ATOMIC_RELAXED);
  }
  if (!b->calls) return nb_enqueue_loads(t, b->loads);
  for (int begin = 0, end = 0; begin < b->calls; begin = end) {
    while (end < b->calls && calls[end].stage == calls[begin].stage) end++;
    // The loads are spread among the stages, so that neither stream waits for the host to be done with the other.
    if (b->loads) TRY(nb_enqueue_loads(t, b->loads * end / b->calls - b->loads * begin / b->calls));
    int grouped = (end - begin > 1 || count > 1) && calls[begin].verb != NB_LAUNCH;
    if (grouped) NCCL(NULL, ncclGroupStart, );
    for (uint64_t op = first; op < first + count; op++) {
      if (calls[begin].verb == NB_WAIT) {
        TRY(issue_waits(t, calls + begin, end - begin));
      } else {
        for (int i = begin; i < end; i++) TRY(make_call(t, &calls[i], b->stride * (op % b->strides)));
      }
    }
    if (grouped) NCCL(NULL, ncclGroupEnd, );
    if (b->stages) TRY(record_stage_end(t, calls + begin, end - begin));
  }
  return 0;
}

// align returns on all ranks of the communicator at nearly the same moment. It runs a collective of a few bytes in the
// scratch memory, and waits for it.
static int align(nb_team *t, const nb_batch *b) {
  if (b->align < 0) return 0;
  NCCL(NULL, ncclGroupStart, );
  EACH_RANK(r) {
    nb_address one = r->scratch + NB_TALLY_BYTES; // a single float
    nb_address many = one + 4 * sizeof(float);    // a float for each rank
    if (b->align == NB_ALL_GATHER) {
      NCCL(r, ncclAllGather, one, many, 1, NB_FLOAT32, r->comm, r->stream);
    } else if (b->align == NB_REDUCE_SCATTER) {
      NCCL(r, ncclReduceScatter, many, one, 1, NB_FLOAT32, NB_SUM, r->comm, r->stream);
    } else {
      NCCL(r, ncclAllReduce, one, many, 1, NB_FLOAT32, NB_SUM, r->comm, r->stream);
    }
  }
  NCCL(NULL, ncclGroupEnd, );
  return nb_wait(t);
}

// record_event records the event of the given number on each rank, if the batch times its iterations. A batch that
// times its stages needs only event 0, which starts the first stage.
static int record_event(nb_team *t, const nb_batch *b, int event) {
  if (!b->per_iter && (!b->stages || event)) return 0;
  EACH_RANK(r) {
    if (t->count > 1) CUDA(r, cuCtxSetCurrent, r->context);
    CUDA(r, cuEventRecord, r->events[event], r->stream);
  }
  return 0;
}

// act_slow acts out a slow rank, at the end of an iteration that began at the given time. It pauses for a millisecond
// and three times as long as the iteration took.
static int act_slow(nb_team *t, double began) {
  TRY(nb_wait(t));
  usleep((useconds_t)(1e3 + 3e6 * (nb_now() - began)));
  return 0;
}

static int has_slow_rank(const nb_team *t) {
  EACH_RANK(r) {
    if (r->fault == NB_SLOW) return 1;
  }
  return 0;
}

// Iterations share the event between them, unless a barrier there must be left out.
static int events_per_iter(const nb_batch *b) { return b->blocking == UNTIMED_BARRIER_EACH ? 2 : 1; }

// time_stream issues the batch's iterations on the ranks' streams, and sets the batch's times.
static int time_stream(nb_team *t, nb_batch *b, const nb_call *calls) {
  int step = events_per_iter(b);
  int is_slow = has_slow_rank(t);
  if (b->timed) TRY(align(t, b));
  double start = nb_now();
  double excluded = 0; // the time in untimed barriers
  for (int iter = 0; iter < b->iters; iter++) {
    double began = is_slow ? nb_now() : 0;
    if (aborted(t)) return nb_fail_team(t, "aborted");
    TRY(record_event(t, b, step * iter));
    TRY(issue(t, b, calls, (uint64_t)iter * b->aggregate, b->aggregate));
    if (is_slow) TRY(act_slow(t, began));
    if (b->blocking) TRY(nb_wait(t));
    if (b->blocking == BARRIER_EACH) TRY(align(t, b));
    if (b->blocking == UNTIMED_BARRIER_EACH) {
      TRY(record_event(t, b, step * iter + 1));
      double paused = nb_now();
      TRY(align(t, b));
      excluded += nb_now() - paused;
    }
  }
  if (step == 1) TRY(record_event(t, b, b->iters));
  b->host = nb_now() - start - excluded;
  TRY(nb_wait(t));
  // A blocking batch has waited for each iteration already.
  b->total = b->blocking ? b->host : nb_now() - start;
  TRY(nb_await_loads(t));
  EACH_RANK(r) {
    if (b->loads && r->load_end - start > b->load) b->load = r->load_end - start;
  }
  return 0;
}

int nb_begin_capture(nb_team *t) {
  // NCCL may allocate while it is being captured, which the global mode forbids.
  EACH_RANK(r) CUDA(r, cuStreamBeginCapture_v2, r->stream, CAPTURE_THREAD_LOCAL);
  return 0;
}

// end_capture turns what each rank has captured into a graph that can be launched.
static int end_capture(nb_team *t) {
  EACH_RANK(r) CUDA(r, cuStreamEndCapture, r->stream, &r->graph);
  EACH_RANK(r) {
    CUDA(r, cuCtxSetCurrent, r->context);
    CUDA(r, cuGraphInstantiateWithFlags, &r->executable, r->graph, 0);
  }
  // Instantiating can wait for the GPU to be idle. Where threads share one, a
  // kernel that another has launched would in turn be waiting for this one's.
  return nb_meet(t);
}

static int destroy_graphs(nb_team *t) {
  EACH_RANK(r) {
    CUDA(r, cuGraphExecDestroy, r->executable);
    CUDA(r, cuGraphDestroy, r->graph);
  }
  return 0;
}

// time_launches launches the ranks' graphs as often as the batch says, and sets the batch's times.
static int time_launches(nb_team *t, nb_batch *b, nb_launchers *launchers) {
  int is_slow = has_slow_rank(t);
  int at_once = is_slow ? 1 : b->graph; // a slow rank pauses after each launch
  if (b->timed) TRY(align(t, b));
  double start = nb_now();
  for (int launch = 0; launch < b->graph; launch += at_once) {
    double began = is_slow ? nb_now() : 0;
    TRY(nb_launch_graphs(launchers, at_once));
    if (is_slow) TRY(act_slow(t, began));
  }
  b->host = nb_now() - start;
  TRY(nb_wait(t));
  b->total = nb_now() - start;
  return 0;
}

// play_capture makes a graph of what each rank has captured, and times the batch's launches of it.
static int play_capture(nb_team *t, nb_batch *b) {
  TRY(end_capture(t));
  nb_launchers *launchers;
  int failed = nb_start_launchers(t, b->graph, &launchers) || time_launches(t, b, launchers);
  nb_stop_launchers(launchers);
  return failed ? -1 : destroy_graphs(t);
}

// time_graph captures all the batch's iterations in one graph for each rank, and times the graph's launches.
static int time_graph(nb_team *t, nb_batch *b, const nb_call *calls) {
  TRY(nb_begin_capture(t));
  for (int iter = 0; iter < b->iters; iter++) {
    TRY(issue(t, b, calls, (uint64_t)iter * b->aggregate, b->aggregate));
  }
  return play_capture(t, b);
}

// prepare_rank readies a rank for the batch, with enough events. The events are kept for later batches.
static int prepare_rank(nb_team *t, const nb_batch *b, nb_rank *r) {
  __atomic_store_n(&r->issued, 0, __ATOMIC_RELAXED);
  CUDA(r, cuCtxSetCurrent, r->context);
  size_t needed = 0;
  if (b->per_iter) needed = (size_t)events_per_iter(b) * b->iters + 1;
  else if (b->stages) needed = (size_t)b->stages + 1;
  r->stages = 0;
  if (needed <= r->event_count) return 0;
  nb_handle *events = realloc(r->events, needed * sizeof *events);
  if (!events) return nb_fail_team(t, "no memory for the iterations' events");
  r->events = events;
  for (; r->event_count < needed; r->event_count++) CUDA(r, cuEventCreate, &events[r->event_count], 0);
  return 0;
}

// create_reductions sets what NCCL is given for each call's reduction. A mulsum needs an operator that holds its
// scalar.
static int create_reductions(nb_team *t, nb_call *calls, int count) {
  const int host_immediate = 1; // ncclScalarHostImmediate
  for (nb_call *c = calls; c < calls + count; c++) {
    nb_rank *r = &t->ranks[c->rank];
    c->reduction = c->op;
    if (c->op != NB_MUL_SUM) continue;
    NCCL(r, ncclRedOpCreatePreMulSum, &c->reduction, &c->scalar, c->datatype, host_immediate, comm_of(r, c->split));
  }
  return 0;
}

// destroy_reductions need not wait for the GPU: NCCL has copied what it needs of an operator by the time that a call is
// enqueued.
static int destroy_reductions(nb_team *t, const nb_call *calls, int count) {
  for (const nb_call *c = calls; c < calls + count; c++) {
    nb_rank *r = &t->ranks[c->rank];
    if (c->op == NB_MUL_SUM) NCCL(r, ncclRedOpDestroy, c->reduction, comm_of(r, c->split));
  }
  return 0;
}

int nb_step(nb_team *t, nb_call *calls, int count, nb_choice *choice, int loads) {
  // The tuner cannot tell the ranks apart, so no team may still be at the step before.
  TRY(nb_meet(t));
  if (aborted(t)) return nb_fail_team(t, "aborted");
  // A team of one rank does not switch contexts as it issues, and this thread may have worked for another since.
  CUDA(t->ranks, cuCtxSetCurrent, t->ranks->context);
  nb_steer(choice);
  TRY(create_reductions(t, calls, count));
  TRY(issue(t, &(nb_batch){.calls = count, .strides = 1, .loads = loads}, calls, 0, 1));
  return destroy_reductions(t, calls, count);
}

int nb_play_capture(nb_team *t) { return play_capture(t, &(nb_batch){.graph = 1}); }

// read_events gives the milliseconds between the ranks' events, laid out as core.h says of nb_run.
static int read_events(nb_team *t, const nb_batch *b, float *iter_ms) {
  EACH_RANK(r) {
    for (int iter = 0; b->per_iter && iter < b->iters; iter++) {
      nb_handle *pair = &r->events[events_per_iter(b) * iter];
      CUDA(r, cuEventElapsedTime, iter_ms++, pair[0], pair[1]);
    }
    for (int stage = 0; stage < r->stages; stage++) {
      CUDA(r, cuEventElapsedTime, iter_ms + stage, r->events[stage], r->events[stage + 1]);
    }
    iter_ms += b->stages;
  }
  return 0;
}

int nb_run(nb_team *t, nb_batch *b, nb_call *calls, float *iter_ms) {
  EACH_RANK(r) TRY(prepare_rank(t, b, r));
  TRY(create_reductions(t, calls, b->calls));
  if (b->timed) {
    // One operation goes first, untimed, as in nccl-tests.
    nb_batch untimed = *b;
    untimed.stages = 0;
    TRY(issue(t, &untimed, calls, 0, 1));
    TRY(nb_wait(t));
    TRY(nb_await_loads(t));
  }
  TRY(b->graph ? time_graph(t, b, calls) : time_stream(t, b, calls));
  TRY(destroy_reductions(t, calls, b->calls));
  return read_events(t, b, iter_ms);
}
