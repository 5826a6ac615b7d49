// Part of nccl.c: the addresses at which a kernel reaches the ranks' windows.

#ifndef OLD
// Each window that has been registered, and its number among those of its comm.
static struct {
  void *handle;
  comm *comm;
  int number;
} known_windows[1024];
static int known_window_count;

static void note_window(comm *c, void *at, size_t bytes) {
  int i = __atomic_fetch_add(&known_window_count, 1, __ATOMIC_RELAXED) % 1024;
  known_windows[i].handle = at;
  known_windows[i].comm = c;
  known_windows[i].number = c->window_count;
  stub_map_window(c->rank, c->window_count, at, bytes);
}

// find_window gives the comm of a window, and the window's number. The newest registration counts.
static comm *find_window(void *handle, int *number) {
  for (int i = known_window_count < 1024 ? known_window_count : 1024; i--;) {
    *number = known_windows[i].number;
    if (known_windows[i].handle == handle) return known_windows[i].comm;
  }
  return NULL;
}

int ncclGetPeerDevicePointer(void *window, size_t offset, int peer, nb_address *address) {
  int number;
  comm *c = find_window(window, &number);
  if (!c || peer >= c->communicator->ranks) return INVALID_ARGUMENT;
  long domain = stub_setting("STUB_P2P", MOST);
  *address = peer / domain == c->rank / domain ? stub_window_address(peer, number) + offset : 0;
  if (has_fault("uneven") && peer == 2) *address += 4096;
  return 0;
}

int ncclCommQueryProperties(comm *c, nb_properties *properties) {
  if (properties->magic != NB_NCCL_MAGIC || properties->version > stub_setting("STUB_VERSION", 23007)) {
    return INVALID_ARGUMENT;
  }
  properties->multimem = stub_setting("STUB_NVLS", 0);
  return 0;
}

int ncclDevCommCreate(comm *c, const unsigned *requirements, stub_device_comm *made) {
  enum { MAGIC = 2, LSA_BARRIER_COUNT = 10 }; // in words

  if (requirements[MAGIC] != NB_NCCL_MAGIC || c->owner != stub_current()) return INVALID_ARGUMENT;
  *made = (stub_device_comm){c->rank, c->communicator->ranks, requirements[LSA_BARRIER_COUNT]};
  return 0;
}

int ncclDevCommDestroy(comm *c, const stub_device_comm *made) {
  TRACE("rank %d destroyed its device communicator\n", made->rank);
  return made->rank == c->rank ? 0 : INVALID_ARGUMENT;
}

// As in NCCL, the first call blocks until every rank has made it.
int ncclGetLsaMultimemDevicePointer(void *window, size_t offset, nb_address *address) {
  int number;
  comm *c = find_window(window, &number);
  if (!c || c->owner != stub_current()) return INVALID_ARGUMENT;
  *address = 0;
  if (!stub_setting("STUB_NVLS", 0)) return 0;
  __atomic_store_n(&c->multimem, 1, __ATOMIC_RELEASE);
  for (int peer = 0; peer < c->communicator->ranks; peer++) {
    while (!__atomic_load_n(&c->communicator->comms[peer]->multimem, __ATOMIC_ACQUIRE)) usleep(100);
  }
  *address = stub_window_address(STUB_ALL_RANKS, number) + offset;
  return 0;
}
#endif
