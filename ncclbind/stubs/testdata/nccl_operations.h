// Part of nccl.c: collectives, sends and receives.

// finish takes the first op off a queue, and tells its stream.
static void finish(op **queue) {
  op *o = *queue;
  *queue = o->next;
  __atomic_fetch_sub(&o->stream->pending, 1, __ATOMIC_RELEASE);
  free(o);
}

// work_out_result works out what a rank receives, and returns its length.
static size_t work_out_result(const communicator *all, int rank, char *out) {
  int ranks = all->ranks;
  const op *o = all->comms[rank]->collectives;
  size_t n = o->bytes;
  if ((o->kind == REDUCE || o->kind == GATHER) && rank != o->root) return 0;
  size_t own = o->kind == REDUCE_SCATTER || o->kind == ALL_TO_ALL || o->kind == SCATTER ? rank * n : 0;
  if (o->kind == BROADCAST || o->kind == SCATTER) {
    memcpy(out, all->comms[o->root]->collectives->from + own, n);
    return n;
  }
  int gathers = o->kind == ALL_GATHER || o->kind == GATHER || o->kind == ALL_TO_ALL;
  int first = gathers || o->chosen.algorithm != TREE ? 0
              : has_fault("reorder")                 ? collectives_done
              : has_fault("diverge")                 ? rank
                                                     : 0;
  for (int turn = 0; turn < ranks; turn++) {
    int peer = (first + turn) % ranks;
    const char *in = all->comms[peer]->collectives->from + own;
    float weight = peer < ranks - 1 ? 1 : has_fault("drop") ? 0 : has_fault("double") ? 2 : 1;
    if (gathers) memcpy(out + peer * n, in, n);
    for (size_t i = 0; !gathers && i < n / 4; i++) ((float *)out)[i] += weight * ((const float *)in)[i];
  }
  return gathers ? ranks * n : n;
}

// fault_strikes reports whether one of the faults that come only sometimes hits an operation.
static int fault_strikes(const op *o) {
  long every = stub_setting("STUB_EVERY", 50);
  return (has_fault("rare") && collectives_done % every == every - 1) || (has_fault("load") && o->loaded) ||
         (has_fault("group") && o->grouped) || (has_fault("graph") && o->captured) ||
         (has_fault("ll128") && o->chosen.protocol == LL128);
}

// advance_collective carries out the next collective if every rank has called it, and reports whether it did.
static int advance_collective(communicator *all) {
  int ranks = all->ranks;
  for (int r = 0; r < ranks; r++) {
    if (!all->comms[r] || !all->comms[r]->collectives || has_fault("hang")) return 0;
  }
  char *outs[MOST];
  size_t lengths[MOST];
  for (int r = 0; r < ranks; r++) {
    outs[r] = calloc(ranks, all->comms[r]->collectives->bytes + 1);
    lengths[r] = work_out_result(all, r, outs[r]);
  }
  for (int r = 0; r < ranks; r++) {
    op *o = all->comms[r]->collectives;
    // Faults hit the last rank, and spare the collective of one float that aligns the ranks.
    int faulty = r == ranks - 1 && o->bytes > 4;
    if (!(faulty && has_fault("stale"))) memcpy(o->to, outs[r], lengths[r]);
    if (faulty && has_fault("overrun")) o->to[lengths[r]] ^= 1;
    if (faulty && has_fault("underrun")) o->to[-1] ^= 1;
    if (faulty && has_fault("clobber")) o->from[4] ^= 1;
    if (faulty && lengths[r] && fault_strikes(o)) o->to[0] ^= 0x10;
    free(outs[r]);
  }
  collectives_done += all->comms[0]->collectives->bytes > 4;
  for (int r = 0; r < ranks; r++) finish(&all->comms[r]->collectives);
  return 1;
}

// no_earlier_receive reports whether none of a rank's earlier groups still waits to receive.
static int no_earlier_receive(const communicator *all, int rank, const op *o) {
  for (int peer = 0; peer < all->ranks; peer++) {
    if (all->comms[rank]->receives[peer] && all->comms[rank]->receives[peer]->group < o->group) return 0;
  }
  return 1;
}

// advance_pair carries out one send whose receive has come, and reports whether there was one.
static int advance_pair(communicator *all) {
  for (int from = 0; from < all->ranks; from++) {
    for (int to = 0; to < all->ranks; to++) {
      if (!all->comms[from] || !all->comms[to]) continue;
      op **send = &all->comms[from]->sends[to], **receive = &all->comms[to]->receives[from];
      if (!*send || !*receive || (*send)->bytes != (*receive)->bytes || !no_earlier_receive(all, from, *send)) {
        continue;
      }
      memmove((*receive)->to, (*send)->from, (*send)->bytes);
      finish(send);
      finish(receive);
      return 1;
    }
  }
  return 0;
}

// depth is how many groups the thread has open. in_group counts the calls in them, by device.
static __thread int depth, in_group[MOST];

// start queues a copy of an op, and carries out all that has become possible.
static void start(const void *args) {
  const op *o = args;
  pthread_mutex_lock(&lock);
  op **end = o->queue;
  while (*end) end = &(*end)->next;
  *end = malloc(sizeof *o);
  **end = *o;
  if (!o->grouped) o->comm->groups++;
  (*end)->group = o->comm->groups;
  (*end)->loaded = o->stream->loaded++;
  __atomic_fetch_add(&o->stream->pending, 1, __ATOMIC_RELAXED);
  while (advance_collective(o->comm->communicator) || advance_pair(o->comm->communicator)) {
  }
  pthread_mutex_unlock(&lock);
}

// tune chooses how an op runs, and spends its time once for all ranks.
static int tune(op *o) {
  static const int numbers[] = {
      [ALL_REDUCE] = 4, [ALL_GATHER] = 2, [REDUCE_SCATTER] = 3, [BROADCAST] = 0, [REDUCE] = 1};
  int ranks = o->comm->communicator->ranks;
  size_t bytes = o->bytes * (o->kind == ALL_GATHER || o->kind == REDUCE_SCATTER ? ranks : 1);
  o->chosen = (choice){RING, SIMPLE};
  if (o->kind <= REDUCE && ranks > 1 && stub_choose(o->comm->tuner, numbers[o->kind], bytes, &o->chosen)) {
    return INVALID_ARGUMENT;
  }
  if (!o->comm->owner->device) stub_charge(bytes, o->chosen);
  return 0;
}

// log_choice names another algorithm within a graph, as NCCL may.
static void log_choice(const op *o) {
  const char *subsystems = getenv("NCCL_DEBUG_SUBSYS");
  if (o->rank || o->kind > REDUCE || !subsystems || !strstr(subsystems, "TUNING")) return;
  stub_log_on(0, "AllReduce: %zu Bytes -> Algo %s proto SIMPLE", o->bytes, o->captured ? "NVLS" : "RING");
}

// The bytes of each ncclDataType_t.
static const int type_sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};

// post checks a call's arguments, and enqueues it on its stream. call is its name, for STUB_FAIL and STUB_TRACE.
static int post(const char *call, enum kind kind, char *from, char *to, size_t count, int type, int reduction, int peer,
                comm *c, stream *s) {
  op o = {.kind = kind, .from = from, .to = to, .bytes = count * type_sizes[type], .root = peer};
  o.stream = stub_stream(s, c->owner);
  if (stub_fails(call, c->owner)) return SYSTEM_ERROR;
  if (has_fault("segfault")) *(volatile int *)sizeof(int) = 0;
  if (has_fault("abort")) abort();
  if (o.stream->owner != c->owner || (from && stub_owner(from, o.bytes) != c->owner) ||
      (to && stub_owner(to, o.bytes) != c->owner)) {
    return CUDA_ERROR;
  }
  if (peer < 0 || peer >= c->communicator->ranks || (reduction >= 0 && (reduction != NB_SUM || type != NB_FLOAT32))) {
    return INVALID_ARGUMENT;
  }
  o.comm = c;
  o.rank = c->rank;
  int refused = tune(&o);
  if (refused) return refused;
  o.grouped = depth && in_group[c->owner->device]++;
  o.captured = o.stream->capture != NULL;
  log_choice(&o);
  if (stub_setting("STUB_TRACE", 0) > 1 && !c->owner->device) {
    TRACE("%s of %zu among %d\n", call, count, c->communicator->ranks);
  }
  o.queue = kind == SEND ? &c->sends[peer] : kind == RECEIVE ? &c->receives[peer] : &c->collectives;
  stub_enqueue(o.stream, start, &o, sizeof o);
  return 0;
}

int ncclAllReduce(char *from, char *to, size_t count, int type, int reduction, comm *c, stream *s) {
  return post(__func__, ALL_REDUCE, from, to, count, type, reduction, 0, c, s);
}

int ncclAllGather(char *from, char *to, size_t count, int type, comm *c, stream *s) {
  return post(__func__, ALL_GATHER, from, to, count, type, NO_REDUCTION, 0, c, s);
}

int ncclReduceScatter(char *from, char *to, size_t count, int type, int reduction, comm *c, stream *s) {
  return post(__func__, REDUCE_SCATTER, from, to, count, type, reduction, 0, c, s);
}

int ncclBroadcast(char *from, char *to, size_t count, int type, int root, comm *c, stream *s) {
  return post(__func__, BROADCAST, from, to, count, type, NO_REDUCTION, root, c, s);
}

int ncclReduce(char *from, char *to, size_t count, int type, int reduction, int root, comm *c, stream *s) {
  return post(__func__, REDUCE, from, to, count, type, reduction, root, c, s);
}

int ncclSend(char *from, size_t count, int type, int peer, comm *c, stream *s) {
  return post(__func__, SEND, from, NULL, count, type, NO_REDUCTION, peer, c, s);
}

int ncclRecv(char *to, size_t count, int type, int peer, comm *c, stream *s) {
  return post(__func__, RECEIVE, NULL, to, count, type, NO_REDUCTION, peer, c, s);
}

#ifndef OLD
int ncclAlltoAll(char *from, char *to, size_t count, int type, comm *c, stream *s) {
  return post(__func__, ALL_TO_ALL, from, to, count, type, NO_REDUCTION, 0, c, s);
}

int ncclGather(char *from, char *to, size_t count, int type, int root, comm *c, stream *s) {
  return post(__func__, GATHER, from, to, count, type, NO_REDUCTION, root, c, s);
}

int ncclScatter(char *from, char *to, size_t count, int type, int root, comm *c, stream *s) {
  return post(__func__, SCATTER, from, to, count, type, NO_REDUCTION, root, c, s);
}

#endif
