// Part of nccl.c: making and ending communicators, and allocating and registering their buffers.

// small_stack reports whether the thread has less stack than the real NCCL needs.
static int small_stack(void) {
  pthread_attr_t own;
  size_t bytes;
  pthread_getattr_np(pthread_self(), &own);
  pthread_attr_getstacksize(&own, &bytes);
  pthread_attr_destroy(&own);
  return syscall(SYS_gettid) != getpid() && bytes < 8 << 20;
}

// join makes a rank's comm.
static comm *join(communicator *all, int rank, context *owner) {
  comm *c = all->comms[rank] = calloc(1, sizeof *c);
  *c = (comm){.owner = owner, .communicator = all, .rank = rank, .tuner = stub_load_tuner(all->ranks), .contexts = 1};
  int late = stub_setting("STUB_LATE", -1) == owner->device;
  if (getenv("STUB_LATE")) {
    stub_log_on(owner->device,
                "Init timings - stub: rank %d nranks %d total 0.50 (kernels %s, bootstrap %s, rest 0.00)", rank,
                all->ranks, late ? "0.45" : "0.05", late ? "0.05" : "0.45");
  }
  if (stub_spend) stub_spend(stub_setting("STUB_START", 0));
  return c;
}

int ncclCommInitRank(comm **c, int n, nb_unique_id id, int rank) {
  if (stub_fails(__func__, stub_current()) || small_stack() || n > stub_setting("STUB_MOST", MOST)) {
    return SYSTEM_ERROR;
  }
  if (!stub_setting("NCCL_COMM_BLOCKING", 1)) return NB_NCCL_IN_PROGRESS;
  if (getenv("NCCL_COMM_ID")) TRACE("rank %d meets at %s\n", rank, getenv("NCCL_COMM_ID"));
  static communicator by_id[256];
  communicator *all = &by_id[(unsigned char)id.bytes[0]];
  if (id.bytes[127] != ID_MARK || rank >= n || all->comms[rank]) return INVALID_ARGUMENT;
  pthread_mutex_lock(&lock);
  int shared = 0;
  for (int r = 0; r < n; r++) shared |= all->comms[r] && all->comms[r]->owner == stub_current();
  if (!shared) {
    all->ranks = n;
    *c = join(all, rank, stub_current());
  }
  pthread_mutex_unlock(&lock);
  if (!shared) TRACE("rank %d of %d is on device %d\n", rank, n, stub_current()->device);
  return shared ? INVALID_ARGUMENT : 0;
}

int ncclCommGetAsyncError(comm *c, int *e) {
  *e = stub_fails("async", c->owner) ? SYSTEM_ERROR : 0;
  return 0;
}

enum { LEAK_BYTES = 2 << 20 };

// use_and_free_memory frees all that it takes. It then stays, so that the next thread gets another of malloc's heaps.
static void *use_and_free_memory(void *done) {
  for (int i = 0; i < 2; i++) {
    void *block = malloc(LEAK_BYTES);
    explicit_bzero(block, LEAK_BYTES);
    free(block);
  }
  sem_post(done);
  pause();
  return NULL;
}

// leak leaves behind what STUB_LEAK names. It returns 0 if that worked.
static int leak(const char *what) {
  static void *kept;
  static sem_t done;
  pthread_t thread;
  if (!strcmp(what, "nothing")) {
    return sem_init(&done, 0, 0) || pthread_create(&thread, NULL, use_and_free_memory, &done) || sem_wait(&done);
  }
  if (!strcmp(what, "gpu")) return cuMemAlloc_v2(&kept, LEAK_BYTES);
  if (!strcmp(what, "host")) {
    kept = memset(malloc(LEAK_BYTES), 1, LEAK_BYTES);
    return !kept;
  }
  FILE *file = fopen(strcmp(what, "shm") ? "/dev/null" : getenv("STUB_SHM"), "a");
  return !file || (!strcmp(what, "shm") && (fprintf(file, "%*d", LEAK_BYTES, 0) < 0 || fclose(file)));
}

// leave drops what a rank has pending, and frees its place for another communicator.
static int leave(comm *c) {
  pthread_mutex_lock(&lock);
  while (c->collectives) finish(&c->collectives);
  for (int peer = 0; peer < MOST; peer++) {
    while (c->sends[peer]) finish(&c->sends[peer]);
    while (c->receives[peer]) finish(&c->receives[peer]);
  }
  while (c->waits) finish(&c->waits);
  c->communicator->comms[c->rank] = NULL;
  pthread_mutex_unlock(&lock);
  if (stub_setting("STUB_LEAK_AT", c->communicator->ranks) != c->communicator->ranks) return 0;
  return c->owner->device == 1 && getenv("STUB_LEAK") && *getenv("STUB_LEAK") ? leak(getenv("STUB_LEAK")) : 0;
}

int ncclCommDestroy(comm *c) {
  TRACE("rank %d destroyed%s\n", c->rank, syscall(SYS_gettid) == getpid() ? " by the main thread" : "");
  return leave(c);
}

int ncclCommAbort(comm *c) {
  if (stub_fails(__func__, c->owner)) {
    raise(SIGKILL); // as a launcher does that tires of waiting
  }
  while (stub_built_in_runs()) usleep(100); // as the real one waits for the GPU when it frees memory
  TRACE("rank %d aborted\n", c->rank);
  return leave(c);
}

#ifndef OLD
static communicator *new_communicator(int ranks) {
  communicator *all = calloc(1, sizeof *all);
  all->ranks = ranks;
  return all;
}

// split notes a rank's colour and key. The last rank to call makes the communicators of all.
static int split(comm *c, int colour, int key, comm **child) {
  communicator *all = c->communicator;
  communicator *made[MOST] = {0};
  c->child = child;
  c->colour = colour;
  c->key = key;
  *child = NULL;
  for (int r = 0; r < all->ranks; r++) {
    if (!all->comms[r]->child) return 0;
  }
  for (int r = 0; r < all->ranks; r++) {
    comm *one = all->comms[r];
    int rank = 0, ranks = 0;
    for (int other = 0; other < all->ranks; other++) {
      if (all->comms[other]->colour == one->colour) {
        ranks++;
        rank += all->comms[other]->key < one->key || (all->comms[other]->key == one->key && other < r);
      }
    }
    if (one->colour >= 0 && !made[one->colour]) made[one->colour] = new_communicator(ranks);
    if (one->colour >= 0) *one->child = join(made[one->colour], rank, one->owner);
    one->child = NULL;
  }
  return 0;
}

int ncclCommSplit(comm *c, int colour, int key, comm **child, nb_config *config) {
  return stub_fails(__func__, c->owner) ? SYSTEM_ERROR : LOCKED(split(c, colour, key, child));
}

// join_new adds a rank to the communicator that is being made. The last rank to come completes it.
static int join_new(int ranks, int rank, context *owner, comm **made) {
  static communicator *making;
  static int joined;
  if (!joined) making = new_communicator(ranks);
  if (rank >= ranks || making->ranks != ranks || making->comms[rank]) return INVALID_ARGUMENT;
  *made = join(making, rank, owner);
  joined = (joined + 1) % ranks;
  return 0;
}

int ncclCommShrink(comm *c, int *excluded, int count, comm **child, nb_config *config, int flags) {
  int rank = c->rank;
  for (int i = 0; i < count; i++) {
    if (excluded[i] == c->rank) return INVALID_ARGUMENT;
    rank -= excluded[i] < c->rank;
  }
  TRACE("rank %d shrinks with flags %d\n", c->rank, flags);
  return count ? LOCKED(join_new(c->communicator->ranks - count, rank, c->owner, child)) : INVALID_ARGUMENT;
}

int ncclCommGetUniqueId(comm *c, nb_unique_id *id) { return c->rank ? INVALID_ARGUMENT : ncclGetUniqueId(id); }

int ncclCommGrow(comm *c, int ranks, const nb_unique_id *id, int rank, comm **grown, nb_config *config) {
  if ((c != NULL) != (rank == -1) || (id != NULL) != (!c || !c->rank) || (c && c->communicator->ranks >= ranks)) {
    return INVALID_ARGUMENT;
  }
  return LOCKED(join_new(ranks, c ? c->rank : rank, stub_current(), grown));
}

int ncclCommFinalize(comm *c) { return c->finalized++ ? INVALID_ARGUMENT : 0; }

int ncclMemAlloc(void **at, size_t bytes) {
  TRACE("device %d has a buffer from ncclMemAlloc\n", stub_current()->device);
  if (stub_setting("STUB_JOB", 0)) return INVALID_ARGUMENT;
  return cuMemAlloc_v2(at, bytes) ? CUDA_ERROR : 0;
}

int ncclMemFree(void *at) { return cuMemFree_v2(at) ? CUDA_ERROR : 0; }

int ncclCommInitRankConfig(comm **c, int n, nb_unique_id id, int rank, nb_config *config) {
  if (config->magic != 0xcafebeef || config->blocking != INT_MIN || config->graph_stream_ordering != INT_MIN) {
    return INVALID_ARGUMENT;
  }
  int like_tests = config->nvlink_centric_sched != INT_MIN || config->max_p2p_peers != INT_MIN;
  if (like_tests && stub_setting("STUB_JOB", 0)) return INVALID_ARGUMENT;
  if (config->max_p2p_peers != INT_MIN) TRACE("rank %d has %d peers\n", rank, config->max_p2p_peers);
  if (config->cta_policy != INT_MIN) TRACE("rank %d has CTA policy %d\n", rank, config->cta_policy);
  if (config->nvlink_centric_sched != INT_MIN) TRACE("rank %d has NVLink-centric scheduling\n", rank);
  if (config->split_share != INT_MIN) TRACE("rank %d shares\n", rank);
  int status = ncclCommInitRank(c, n, id, rank);
  if (!status && config->rma_contexts != INT_MIN) (*c)->contexts = config->rma_contexts;
  return status;
}

int ncclCommInitRankScalable(comm **c, int n, int rank, int count, nb_unique_id *ids, nb_config *config) {
  if (!rank) TRACE("%d ranks have %d ids\n", n, count);
  return ncclCommInitRankConfig(c, n, *ids, rank, config);
}

int ncclCommRegister(comm *c, void *at, size_t bytes, void **handle) {
  TRACE("rank %d registered a buffer\n", c->rank);
  *handle = stub_setting("STUB_NULL", 0) ? NULL : at;
  return stub_owner(at, bytes) == c->owner ? 0 : CUDA_ERROR;
}

int ncclCommDeregister(comm *c, void *handle) { return stub_owner(handle, 1) == c->owner ? 0 : CUDA_ERROR; }

int ncclCommWindowRegister(comm *c, void *at, size_t bytes, void **window, int flags) {
  note_window(c, at, bytes);
  c->windows[c->window_count++ % 2] = at;
  return ncclCommRegister(c, at, bytes, window);
}

int ncclCommWindowDeregister(comm *c, void *window) { return ncclCommDeregister(c, window); }
#endif
