// The process's life: its settings, the start of recording, its communicators, and its exit. Nothing here is a callback
// of an operation, so it may lock and make system calls.
#include "recorder.h"
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
enum { LONGEST_PREFIX = 64, MOST_RANKS = 1 << 20 };

static const char *const LEVELS[] = {"calls", "kernels", "replays", NULL};

// The launchers' variables for a process's rank. torchrun's is first, since it runs inside the others.
static const char *const RANK_VARIABLES[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"};

recorder *nb_recorder;

// start_lock guards the two flags. A child of fork tries again, but has its parent's handlers.
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static bool tried, has_handlers;

// nb_say writes one line to standard error, in one piece. NCCL's log would show it only if NCCL_DEBUG were set.
void nb_say(const char *format, ...) {
  char line[1024] = "ncclbench record: ";
  size_t length = strlen(line);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line + length, sizeof line - length, format, arguments);
  va_end(arguments);
  length = strlen(line);
  line[length] = '\n';
  ssize_t written = write(STDERR_FILENO, line, length + 1);
  (void)written; // There is nowhere else to say it.
}

// nb_map_memory gives zeroed memory that a child of fork does not inherit, or says why not and gives null.
void *nb_map_memory(size_t bytes) {
  void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    nb_say("cannot get %zu bytes of memory: %s; process %d runs on unrecorded", bytes, strerror(errno), (int)getpid());
    return NULL;
  }
  madvise(memory, bytes, MADV_DONTFORK);
  return memory;
}

// setting gives a variable's value, or a default if it is unset or empty.
static const char *setting(const char *name, const char *otherwise) {
  const char *value = getenv(name);
  return value && *value ? value : otherwise;
}

// number_in gives the whole number that a text holds, if it is within a range, and otherwise -1.
static long number_in(const char *text, long least, long most) {
  char *end;
  long number = strtol(text, &end, 10);
  return end > text && !*end && number >= least && number <= most ? number : -1;
}

static int launcher_rank(void) {
  for (size_t i = 0; i < sizeof RANK_VARIABLES / sizeof *RANK_VARIABLES; i++) {
    const char *value = setting(RANK_VARIABLES[i], NULL);
    if (value) {
      return (int)number_in(value, 0, MOST_RANKS - 1);
    }
  }
  return NO_RANK;
}

// nb_speaks_for_job reports whether this process is the one to say what is true of all, which may be thousands.
bool nb_speaks_for_job(void) { return launcher_rank() <= 0; }

// nccl_version asks the library that holds NCCL's logger. It gives 0 if NCCL is linked into another program.
static uint32_t nccl_version(nccl_logger logger) {
  Dl_info found;
  void *library = dladdr((void *)logger, &found) ? dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  int (*get_version)(int *) = (int (*)(int *))dlsym(library ? library : RTLD_DEFAULT, "ncclGetVersion");
  int version = 0;
  if (get_version) {
    get_version(&version);
  }
  if (library) {
    dlclose(library);
  }
  dlerror(); // The job must not find an error of ours.
  return (uint32_t)version;
}

// bad_setting gives what is wrong with the variables, or null.
static const char *bad_setting(const char *folder, const char *prefix, long slots, uint8_t level) {
  if (!folder) {
    return "NCCLBENCH_RECORD_DIR must name a folder";
  }
  if (strlen(folder) >= PATH_MAX) {
    return "NCCLBENCH_RECORD_DIR is too long";
  }
  if (strlen(prefix) > LONGEST_PREFIX || prefix[strspn(prefix, NAME_LETTERS)]) {
    return "NCCLBENCH_RECORD_PREFIX may have 64 letters, digits, dots, dashes and underscores";
  }
  if (slots < 0) {
    return "NCCLBENCH_RECORD_OPERATIONS must be from 64 to 131072";
  }
  return level ? NULL : "NCCLBENCH_RECORD_LEVEL must be calls, kernels or replays";
}

// identify sets who the process is. Hosts, containers and restarts can share a name and a pid, so the file's name and
// the handles' tag also have a number that is made from the clocks.
static void identify(recorder *r, const char *prefix) {
  file_header *h = &r->header;
  r->epoch = nanoseconds(CLOCK_MONOTONIC) - 1;
  h->started = (int64_t)nanoseconds(CLOCK_REALTIME);
  h->pid = getpid();
  h->launcher_rank = launcher_rank();
  gethostname(h->host, sizeof h->host - 1);
  uint32_t unique = check_of(r->epoch, h, sizeof *h);
  r->tag = unique % UINT16_MAX + 1;
  snprintf(r->name, sizeof r->name, "%.64s%.127s-%d-%08x", prefix, h->host, h->pid, unique);
  for (char *letter = r->name; *(letter += strspn(letter, NAME_LETTERS));) {
    *letter = '_';
  }
}

static void prepare(recorder *r) {
  pthread_condattr_t monotonic;
  pthread_condattr_init(&monotonic);
  pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
  pthread_cond_init(&r->wake, &monotonic);
  pthread_cond_init(&r->written, &monotonic);
  pthread_mutex_init(&r->lock, NULL);
  // Writing these now also takes their page faults, which would otherwise slow the first operations.
  for (uint32_t i = 0; i < r->header.slots; i++) {
    r->ops[i].number = NO_OP;
  }
  memset(r->links, 0, sizeof r->links);
  memset(r->steps, 0, sizeof r->steps);
}

// start begins recording, or says why not and gives null.
static recorder *start(const new_comm *first) {
  const char *folder = setting("NCCLBENCH_RECORD_DIR", NULL), *prefix = setting("NCCLBENCH_RECORD_PREFIX", "");
  const char *operations = setting("NCCLBENCH_RECORD_OPERATIONS", NULL);
  long slots = operations ? number_in(operations, FEWEST_SLOTS, MOST_SLOTS) : DEFAULT_SLOTS;
  uint8_t level = nb_code_of(LEVELS, setting("NCCLBENCH_RECORD_LEVEL", "kernels"));
  const char *complaint = bad_setting(folder, prefix, slots, level);
  if (complaint) {
    if (nb_speaks_for_job()) {
      nb_say("%s; the job runs on unrecorded", complaint);
    }
    return NULL;
  }
  recorder *r = nb_map_memory(sizeof *r + (size_t)slots * sizeof(op));
  if (!r) {
    return NULL;
  }
  r->header = (file_header){.version = FORMAT_VERSION, .area_bytes = AREA_BYTES, .slots = (uint32_t)slots};
  memcpy(r->header.magic, FORMAT_MAGIC, sizeof r->header.magic);
  r->header.nccl = nccl_version(first->logger);
  r->header.interface = (uint32_t)first->interface;
  r->header.level = level;
  r->header.copied = strcmp(setting("NCCLBENCH_RECORD_COPY", "0"), "1") == 0;
  r->blind = level == LEVEL_CALLS ? BLIND_LEVEL : FOLLOWED;
  r->broadcasts_lose_events = number_in(setting("NCCL_ALLGATHERV_ENABLE", "1"), 0, 0) != 0;
  strcpy(r->folder, folder);
  identify(r, prefix);
  prepare(r);
  return nb_start_writer(r) ? r : NULL;
}

static void mark_exit(int status, void *unused) {
  (void)unused;
  recorder *r = GET(nb_recorder);
  // A signal's handler may call exit while its own thread holds the lock.
  struct timespec deadline = nb_deadline(CLOCK_REALTIME, SECOND);
  if (!r || pthread_mutex_timedlock(&r->lock, &deadline) != 0) {
    return;
  }
  r->exited = true;
  r->exit_code = status & 0xff;
  nb_write_now(r);
  pthread_mutex_unlock(&r->lock);
}

// forget runs in a child of fork, which has neither the thread nor the memory, and must leave its parent's file alone.
static void forget(void) {
  start_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  tried = false;
  SET(nb_recorder, NULL);
}

static recorder *start_once(const new_comm *first) {
  pthread_mutex_lock(&start_lock);
  if (!has_handlers) {
    has_handlers = true;
    pthread_atfork(NULL, NULL, forget);
    on_exit(mark_exit, NULL);
  }
  if (!tried) {
    tried = true;
    SET(nb_recorder, start(first));
  }
  pthread_mutex_unlock(&start_lock);
  return GET(nb_recorder);
}

// free_entry gives an unused entry of the table, or else that of the communicator that was closed first, or null.
static comm *free_entry(recorder *r) {
  comm *oldest = NULL;
  for (comm *c = r->comms; c < r->comms + MOST_COMMS; c++) {
    if (c->id == 0) {
      return c;
    }
    if (c->closed && (!oldest || c->closed < oldest->closed)) {
      oldest = c;
    }
  }
  r->lost_comms++;
  if (oldest) {
    nb_drop_links(r, oldest->id);
  }
  return oldest;
}

// make_room_for_links drops the links of closed communicators once half of the table is in use.
static void make_room_for_links(recorder *r) {
  int used = 0;
  for (int i = 0; i < MOST_LINKS; i++) {
    used += GET(r->links[i].key) != 0;
  }
  for (comm *c = r->comms; used > MOST_LINKS / 2 && c < r->comms + MOST_COMMS; c++) {
    if (c->closed) {
      nb_drop_links(r, c->id);
    }
  }
}

// note_shared_ranks keeps kernel events out of the graphs of a process with several ranks of one communicator. They
// make each kernel of a graph wait for the host, and that has hung such processes.
static void note_shared_ranks(recorder *r, const new_comm *given) {
  bool shares = false;
  for (comm *c = r->comms; c < r->comms + MOST_COMMS && c->id; c++) {
    shares |= !c->closed && c->hash == given->hash;
  }
  if (!shares || GET(r->shares_ranks)) {
    return;
  }
  SET(r->shares_ranks, true);
  // Interface 4 does not show a capture, so its kernel events cannot be left on until then.
  bool ends_now = given->interface == 4 && SWAP(r->blind, FOLLOWED, BLIND_OLD_NCCL);
  if (ends_now && nb_speaks_for_job()) {
    nb_say("under NCCL 2.27, operations are not followed on the GPU in a process that has several ranks");
  } else if (r->header.level == LEVEL_REPLAYS && nb_speaks_for_job()) {
    nb_say("following replays can hang a process that has several ranks, so such a process stays at level kernels");
  }
}

static void add_comm(recorder *r, comm *c, const new_comm *given) {
  comm fresh = {.rank = given->rank, .size = given->size, .nodes = given->nodes, .interface = given->interface};
  fresh.mask = given->mask;
  fresh.hash = given->hash;
  fresh.created = now(r);
  fresh.group = fresh.last_of_group = fresh.unasked_kernel = NO_OP;
  snprintf(fresh.name, sizeof fresh.name, "%s", given->name ? given->name : "");
  uint32_t id = c->id ? c->id + MOST_COMMS : MOST_COMMS + (uint32_t)(c - r->comms);
  copy_words(c, &fresh, sizeof fresh);
  SET(c->id, id);
}

// mask_for gives the events to ask NCCL for.
static int mask_for(recorder *r) {
  int mask = EVENT_GROUP | EVENT_COLLECTIVE_CALL | EVENT_TRANSFER_CALL | EVENT_LAUNCH;
  mask |= EVENT_COLLECTIVE | EVENT_TRANSFER;
  if (r->header.level != LEVEL_CALLS) {
    mask |= EVENT_PROXY | EVENT_STEP;
  }
  return GET(r->blind) == FOLLOWED ? mask | EVENT_CHANNEL : mask;
}

// nb_open_comm adds a communicator, sets NCCL's mask, and gives the communicator's handle, or null.
void *nb_open_comm(const new_comm *given) {
  recorder *r = start_once(given);
  if (!r) {
    SET(*given->mask, 0);
    return NULL;
  }
  pthread_mutex_lock(&r->lock);
  note_shared_ranks(r, given);
  make_room_for_links(r);
  comm *c = free_entry(r);
  if (c) {
    add_comm(r, c, given);
  }
  void *handle = c ? handle_of(r, COMM, c->id) : NULL;
  SET(*given->mask, mask_for(r));
  nb_write_now(r);
  pthread_mutex_unlock(&r->lock);
  return handle;
}

void nb_close_comm(recorder *r, comm *c) {
  pthread_mutex_lock(&r->lock);
  SET(c->closed, now(r));
  nb_drop_steps(r, c->id);
  nb_write_now(r);
  pthread_mutex_unlock(&r->lock);
}
