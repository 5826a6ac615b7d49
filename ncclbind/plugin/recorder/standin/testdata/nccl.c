// The stand-in job's NCCL and GPU. They give a plugin the events that NCCL does, in its order and from its threads,
// with its faults. As in NCCL, a missing plugin is passed over in silence.
#include "job.h"
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { CHANNELS = 2, STEP_BYTES = 1 << 16, STATE_PROXY_BEGUN = 19, STATE_GROUP_OPENED = 23 };

// Asking for an event asks for its ancestors.
enum { FOR_PLANS = EVENT_COLLECTIVE | EVENT_TRANSFER | EVENT_PROXY | EVENT_STEP | EVENT_CHANNEL };

static const nccl_profiler *plugin;
static int mask;

static void logger(int level, unsigned long subsystems, const char *file, int line, const char *format, ...) {
  (void)level, (void)subsystems, (void)file, (void)line, (void)format;
}

void load_plugin(void) {
  const char *path = getenv("NCCL_PROFILER_PLUGIN");
  void *library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
  char symbol[40];
  snprintf(symbol, sizeof symbol, "ncclProfiler_v%ld", job.interface);
  plugin = library ? dlsym(library, symbol) : NULL;
}

// start gives the plugin an event in memory of the version's own size, so that a sanitizer sees a read beyond it.
static void *start(void *context, uint64_t type, void *parent, nccl_event event) {
  if (!plugin || job.interface < 4 || (job.interface == 4 && type >= EVENT_GROUP)) {
    return NULL;
  }
  // Version 4's type is one byte, and is followed by padding.
  event.type = job.interface == 4 ? type | 0xabcdef00 : type;
  event.parent = parent;
  size_t bytes = job.interface == 4 ? offsetof(nccl_event, collective.kernel) : sizeof event;
  nccl_event *exact = memcpy(malloc(bytes), &event, bytes);
  void *handle = &mask; // as a stale one
  plugin->start(context, &handle, exact);
  free(exact);
  if (handle == &mask) {
    abort();
  }
  return handle;
}

static void stop(void *handle) {
  if (handle) {
    plugin->stop(handle);
  }
}

static void change(void *handle, int state, nccl_detail *detail) {
  if (handle) {
    plugin->state(handle, state, detail);
  }
}

static bool is_transfer(const task *t) { return strcmp(t->verb, "Send") == 0 || strcmp(t->verb, "Recv") == 0; }

// plan tells how a kernel's tasks run.
static void plan(rank *r, kernel *k) {
  if (k->tasks[0].silent || !(k->mask & FOR_PLANS)) {
    return;
  }
  void *group = start(r->context, EVENT_KERNEL, NULL, (nccl_event){0});
  for (task *t = k->tasks; t < k->tasks + k->count; t++) {
    nccl_event e = {.rank = r->number};
    if (is_transfer(t)) {
      e.transfer = (typeof(e.transfer)){t->verb, t, "ncclFloat32", t->count, t->peer, CHANNELS, group};
    } else {
      bool in_bytes = strcmp(t->verb, "AllReduce") != 0;
      e.collective = (typeof(e.collective)){r->seq, t->verb, t, t, t->count * (in_bytes ? 4 : 1), 0,
                                            in_bytes ? "ncclInt8" : "ncclFloat32", CHANNELS, 16,
                                            job.tree ? "TREE" : "RING", "LL", group};
      r->seq += !k->captured || (k->mask & EVENT_CHANNEL);
    }
    void *parent = job.interface == 4 ? group : t->call;
    t->planned = start(r->context, is_transfer(t) ? EVENT_TRANSFER : EVENT_COLLECTIVE, parent, e);
  }
  for (int i = 0; i < k->count; i++) {
    stop(k->tasks[i].planned);
  }
  stop(group);
}

// A crossing is one step each way, which is all the network work of a stand-in kernel.
typedef struct {
  void *send_proxy, *receive_proxy, *send, *receive;
} crossing;

static void *start_proxy(void *context, void *parent, int pid, long peer, bool is_send) {
  nccl_event e = {.proxy = {pid, 0, (int)(peer % job.ranks), 1, STEP_BYTES, is_send}};
  void *proxy = start(context, EVENT_PROXY, parent, e);
  change(proxy, STATE_PROXY_BEGUN, &(nccl_detail){0});
  return proxy;
}

// post begins a kernel's network work, which NCCL does before the kernel runs.
static crossing post(rank *r, const kernel *k) {
  crossing c = {0};
  if (job.relay && (k->mask & EVENT_STEP)) {
    // Another process's handles are like this one's, but for a few bits. In containers, even the pids can be alike.
    uintptr_t foreign = UINT64_C(0x155) << 52;
    void *context = (void *)((uintptr_t)r->context ^ foreign);
    void *parent = (void *)((uintptr_t)k->tasks[0].planned ^ foreign);
    stop(start(context, EVENT_STEP, start_proxy(context, parent, getpid(), 0, true), (nccl_event){0}));
  }
  if (!job.network || !(k->mask & EVENT_STEP) || k->tasks[0].silent) {
    return c;
  }
  nccl_detail stale = {.bytes = 1};
  c.send_proxy = start_proxy(r->context, k->tasks[0].planned, getpid(), r->number + 1, true);
  c.receive_proxy = start_proxy(r->context, k->tasks[k->count - 1].planned, getpid(), r->number + job.ranks - 1, false);
  c.send = start(r->context, EVENT_STEP, c.send_proxy, (nccl_event){0});
  change(c.send, STATE_SEND_FOR_GPU, &stale);
  // The network refuses the first try to post the receive.
  start(r->context, EVENT_STEP, c.receive_proxy, (nccl_event){0});
  c.receive = start(r->context, EVENT_STEP, c.receive_proxy, (nccl_event){0});
  change(c.receive, STATE_RECEIVE_FOR_DATA, &stale);
  return c;
}

// await waits until a rank's count has passed an operation, and reports whether it did.
static bool await(rank *r, _Atomic long *count, long number) {
  static const char *const HANGS[] = {"absent", "connecting", "group", "launch", "queued", "dead", "exit"};
  bool never = false;
  for (size_t i = 0; i < sizeof HANGS / sizeof *HANGS; i++) {
    never |= fault_is(HANGS[i], number);
  }
  for (long tries = 0; *count <= number && !shared->aborted; tries++) {
    if (never && tries > 30) {
      stick(r);
    }
    nap(tries);
  }
  return *count > number;
}

// exchange is a kernel's work: it ends once every rank has arrived with the same operation.
static void exchange(rank *r, const kernel *k, const crossing *c) {
  nccl_detail stale = {.bytes = 1}, size = {.bytes = STEP_BYTES};
  long what = (long)k->tasks[0].count * 16 + (long)strlen(k->tasks[0].verb) + (k->tasks[0].verb[3] == 'G');
  change(c->send, STATE_SEND_FOR_PEER, &stale);
  change(c->send, STATE_SEND_FOR_PEER, &stale);
  shared->ranks[r->number].arrived_as[k->number % 2] = what;
  shared->ranks[r->number].arrived = k->number + 1;
  // The receiver has room once it has made the call.
  if (!await(r, &shared->ranks[(r->number + 1) % job.ranks].called, k->number)) {
    return;
  }
  change(c->send, STATE_SEND_ON_WIRE, &size);
  if (is_culprit(r, "silent", k->number)) {
    stick(r);
    return;
  }
  bool slow = k->number >= job.at && is_culprit(r, "slowlink", job.at);
  sleep_us(job.network ? 100 + slow * job.ms * 1000 : 0);
  stop(c->send);
  stop(c->send_proxy);
  shared->ranks[r->number].sent = k->number + 1;
  for (int other = 0; other < job.ranks; other++) {
    if (!await(r, &shared->ranks[other].arrived, k->number)) {
      return;
    }
    if (shared->ranks[other].arrived_as[k->number % 2] != what || fault_is("silent", k->number)) {
      stick(r);
      return;
    }
    await(r, &shared->ranks[other].sent, k->number);
  }
  change(c->receive, STATE_RECEIVE_FLUSH, &size);
  change(c->receive, STATE_RECEIVE_FOR_GPU, &size);
  stop(c->receive);
  stop(c->receive_proxy);
}

// gpu_time is the GPU's timer, which has nothing to do with the host's or another GPU's.
static uint64_t gpu_time(const rank *r) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (uint64_t)(t.tv_sec + 1000000 * (r->number + 1)) * 1000000000 + (uint64_t)t.tv_nsec;
}

static void begin_channels(rank *r, const kernel *k, void *channels[2 * CHANNELS]) {
  for (int i = 0; i < k->count * CHANNELS - (k->number == job.partial); i++) {
    nccl_event e = {.channel = {(uint8_t)(i % CHANNELS), gpu_time(r)}};
    channels[i] = start(r->context, EVENT_CHANNEL, k->tasks[i / CHANNELS].planned, e);
  }
}

static void end_channels(rank *r, void *channels[2 * CHANNELS]) {
  for (int i = 0; i < 2 * CHANNELS; i++) {
    change(channels[i], STATE_CHANNEL_ENDED, &(nccl_detail){.gpu_time = gpu_time(r)});
    stop(channels[i]);
    channels[i] = NULL;
  }
}

static void run(rank *r, kernel *k) {
  if (k->plan_on_gpu) {
    plan(r, k);
    // Before 2.31, replays are not counted after a plain call.
    r->out_of_step |= job.interface < 7 && job.plain >= 0 && k->number > job.plain;
  }
  crossing c = post(r, k);
  if (is_culprit(r, "queued", k->number)) {
    stick(r);
    return;
  }
  // Before 2.31, a send to oneself has no kernel events.
  bool watched = (k->mask & EVENT_CHANNEL) && !k->tasks[0].silent && (k->number != job.self || job.interface >= 7);
  void *channels[2 * CHANNELS] = {0};
  if (watched) {
    begin_channels(r, k, channels);
  }
  // Once NCCL's count is behind the GPU's, it reports an earlier kernel's end for this one. And it reports only the
  // end of the first warp, which in a tree or a group of transfers has just a send to make.
  if (r->out_of_step || job.tree || k->count > 1) {
    end_channels(r, channels);
  }
  r->out_of_step |= !watched && k->number != job.hidden;
  exchange(r, k, &c);
  end_channels(r, channels);
}

static void *run_gpu(void *argument) {
  rank *r = argument;
  long tries = 0;
  while (!r->closing) {
    if (r->done == r->queued) {
      nap(tries++);
      continue;
    }
    tries = 0;
    if (!shared->aborted) {
      run(r, &r->queue[r->done % QUEUE]);
    }
    shared->ranks[r->number].ended = ++r->done;
  }
  return NULL;
}

static void enqueue(rank *r, const kernel *k) {
  shared->ranks[r->number].called = k->number + 1;
  r->queue[r->queued % QUEUE] = *k;
  r->queued++;
}

void wait_for_gpu(rank *r, long leaving) {
  for (long tries = 0; r->queued - r->done > leaving; tries++) {
    nap(tries);
  }
}

typedef struct {
  rank *r;
  kernel *k;
  void *group;
} launch_job;

static void *launch(void *argument) {
  launch_job *l = argument;
  kernel *k = l->k;
  if (fault_is("connecting", k->number)) {
    stick(l->r);
    return NULL;
  }
  bool shown = (k->mask & EVENT_LAUNCH) && !k->tasks[0].silent;
  void *launching = shown ? start(l->r->context, EVENT_LAUNCH, l->group, (nccl_event){0}) : NULL;
  if (is_culprit(l->r, "launch", k->number)) {
    stick(l->r);
    return NULL;
  }
  stop(launching);
  // A graph that has work for the host is planned at each replay, and any other once, here. A plain call that has
  // work for the host, and is queued behind a replay, is planned in its turn too.
  bool behind_replay = k->number == job.plain && l->r->done < l->r->queued;
  k->plan_on_gpu = (k->captured || behind_replay) && (job.network || (k->mask & EVENT_CHANNEL));
  if (!k->plan_on_gpu) {
    plan(l->r, k);
  }
  if (!k->captured) {
    enqueue(l->r, k);
  }
  return NULL;
}

// call is a group of the program's calls.
void call(rank *r, kernel *k) {
  const char *merging = getenv("NCCL_ALLGATHERV_ENABLE");
  if (job.interface >= 6 && strcmp(k->tasks[0].verb, "Broadcast") == 0 && !(merging && strcmp(merging, "0") == 0)) {
    k->tasks[0].silent = true;
  }
  if (k->number == job.override) {
    __atomic_fetch_and(&mask, ~EVENT_CHANNEL, __ATOMIC_RELAXED);
  }
  k->mask = __atomic_load_n(&mask, __ATOMIC_RELAXED);
  launch_job l = {r, k, k->mask ? start(r->context, EVENT_GROUP, NULL, (nccl_event){0}) : NULL};
  change(l.group, STATE_GROUP_OPENED, NULL);
  for (task *t = k->tasks; k->mask && t < k->tasks + k->count; t++) {
    nccl_event e = {0};
    if (is_transfer(t)) {
      e.transfer_call = (typeof(e.transfer_call)){t->verb, t->count, "ncclFloat32", &mask, k->captured};
    } else {
      e.collective_call = (typeof(e.collective_call)){t->verb, t->count, "ncclFloat32", 0, &mask, k->captured};
    }
    t->call = start(r->context, is_transfer(t) ? EVENT_TRANSFER_CALL : EVENT_COLLECTIVE_CALL, l.group, e);
    stop(t->call);
    // NCCL takes the end of an inner group for that of the whole, and begins another event with the next call.
    if (job.nested && is_transfer(t)) {
      change(l.group, STATE_GROUP_CLOSED, NULL);
      stop(l.group);
      l.group = t + 1 < k->tasks + k->count ? start(r->context, EVENT_GROUP, NULL, (nccl_event){0}) : NULL;
    }
  }
  if (is_culprit(r, "group", k->number)) {
    stick(r);
    return;
  }
  change(l.group, STATE_GROUP_CLOSED, NULL);
  if (job.nonblocking) {
    stop(l.group);
    pthread_t launcher;
    pthread_create(&launcher, NULL, launch, &l);
    pthread_join(launcher, NULL);
  } else {
    launch(&l);
    stop(l.group);
  }
}

void replay(rank *r, kernel k, long number) {
  k.number = number;
  enqueue(r, &k);
}

static void init(rank *r, uint64_t hash, int nodes, int size) {
  if (plugin && job.interface < 4) {
    plugin->init.v1(&r->context, &mask);
  } else if (plugin && job.interface == 4) {
    plugin->init.v4(&r->context, &mask, NULL, hash, nodes, size, r->number, logger);
  } else if (plugin) {
    plugin->init.v5(&r->context, hash, &mask, NULL, nodes, size, r->number, logger);
  }
}

// work_elsewhere makes a communicator that has no peers, and finishes operations on it.
void work_elsewhere(long operations) {
  rank r = {0};
  if (operations > 0) {
    init(&r, (uint64_t)getpid() << 32, 1, 1);
  }
  for (long n = 0; n < operations; n++) {
    size_t count = (size_t)(job.count + n);
    kernel k = {.count = 1, .mask = EVENT_COLLECTIVE, .tasks = {{.verb = "AllReduce", .count = count}}};
    nccl_event called = {.collective_call = {"AllReduce", count, "ncclFloat32", 0, NULL, false}};
    k.tasks[0].call = start(r.context, EVENT_COLLECTIVE_CALL, NULL, called);
    plan(&r, &k);
    void *channels[2 * CHANNELS] = {0};
    begin_channels(&r, &k, channels);
    end_channels(&r, channels);
    shared->ranks[0].ended = n + 1;
  }
}

void create(rank *r, int number, uint64_t hash) {
  *r = (rank){.number = number};
  init(r, hash, job.per_host ? (int)((job.ranks + job.per_host - 1) / job.per_host) : 1, (int)job.ranks);
  // NCCL's creation ends with all ranks together.
  long created = ++shared->ranks[number].created;
  for (int other = 0; other < job.ranks; other++) {
    while (shared->ranks[other].created < created) {
      sleep_us(100);
    }
  }
  pthread_create(&r->gpu, NULL, run_gpu, r);
}

void destroy(rank *r) {
  r->closing = true;
  pthread_join(r->gpu, NULL);
  if (plugin) {
    plugin->finalize(r->context);
  }
}
