// The file, and the one thread that makes and writes it. No thread of the job waits for the disk for long.
//
// A store into a mapped file can block on a server, or end the job with SIGBUS when no block is left for it. So the
// ring is the file itself only on file systems that are local and overwrite reserved blocks in place. Elsewhere it is
// in memory, and this thread copies what has changed.
#include "recorder.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define WRITE_EVERY (50 * MILLISECOND)
// Other hosts see a file on a network file system once it is synced.
#define SYNC_EVERY SECOND
// The longest that a thread of the job waits for a write, when it makes or closes a communicator, or exits.
#define LONGEST_WAIT SECOND

enum { BLOCKS_IN_A_WRITE = 32 };

typedef struct {
  recorder *r;
  int file;
  char path[PATH_MAX + 300];
  bool mapped;
  uint64_t first_open, synced;
  int side; // which area takes the next state
  file_slot slots[BLOCKS_IN_A_WRITE * BLOCK_SLOTS];
  word area[AREA_BYTES / sizeof(word)];
} writer;

_Static_assert(sizeof(recorder) + sizeof(writer) + RING_AT + MOST_SLOTS * (sizeof(op) + sizeof(file_slot)) <= 48 << 20,
               "with its thread's stack, the recorder stays within 64 MiB");

static size_t file_bytes(const recorder *r) { return RING_AT + r->header.slots * sizeof(file_slot); }

struct timespec nb_deadline(clockid_t clock, uint64_t wait) {
  uint64_t at = nanoseconds(clock) + wait;
  return (struct timespec){.tv_sec = (time_t)(at / SECOND), .tv_nsec = (long)(at % SECOND)};
}

// put writes all of some bytes. Like the other functions that give a bool, it leaves the cause of a failure in errno.
static bool put(writer *w, const void *bytes, size_t count, size_t offset) {
  for (size_t done = 0; done < count;) {
    ssize_t written = pwrite(w->file, (const char *)bytes + done, count - done, (off_t)(offset + done));
    if (written < 0) {
      return false;
    }
    done += (size_t)written;
  }
  return true;
}

// make_folder makes a folder with its parents. If it fails, so does the making of the file, which says why.
static void make_folder(const char *folder) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s", folder);
  if (mkdir(path, 0777) == 0 || errno != ENOENT) {
    return;
  }
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    mkdir(path, 0777);
    *slash = '/';
  }
  mkdir(path, 0777);
}

// map_file maps a file whose blocks are reserved, if that is safe, and takes its page faults now. It may give null.
static char *map_file(writer *w) {
  struct statfs system;
  if (fstatfs(w->file, &system) != 0 ||
      (system.f_type != TMPFS_MAGIC && system.f_type != EXT4_SUPER_MAGIC && system.f_type != XFS_SUPER_MAGIC)) {
    return NULL;
  }
  char *image = mmap(NULL, file_bytes(w->r), PROT_READ | PROT_WRITE, MAP_SHARED, w->file, 0);
  if (image == MAP_FAILED) {
    return NULL;
  }
  madvise(image, file_bytes(w->r), MADV_DONTFORK);
  memset(image, 0, file_bytes(w->r));
  return image;
}

// use_image settles where the ring is, under the lock.
static void use_image(recorder *r, char *image, bool copied) {
  r->image = image;
  r->header.copied = copied;
  r->taken = (uint64_t *)(image + TAKEN_AT);
  r->ring = (file_slot *)(image + RING_AT);
}

// use_memory puts the ring in memory, under the lock, unless its place is settled.
static bool use_memory(recorder *r) {
  char *memory = r->image ? NULL : nb_map_memory(file_bytes(r));
  if (memory) {
    memset(memory + RING_AT, 0, file_bytes(r) - RING_AT);
    use_image(r, memory, true);
  }
  return r->image != NULL;
}

// create makes the file under a passing name. It is read-only, since cutting a mapped file short would end the job.
static bool create(writer *w, bool may_map) {
  recorder *r = w->r;
  make_folder(r->folder);
  snprintf(w->path, sizeof w->path, "%s/%s.part", r->folder, r->name);
  w->file = open(w->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
  if (w->file < 0) {
    return false;
  }
  bool reserved = fallocate(w->file, 0, 0, (off_t)file_bytes(r)) == 0;
  if (!reserved && (errno == ENOSPC || errno == EDQUOT || ftruncate(w->file, (off_t)file_bytes(r)) != 0)) {
    return false;
  }
  char *image = reserved && may_map ? map_file(w) : NULL;
  pthread_mutex_lock(&r->lock);
  w->mapped = image && !r->image;
  if (w->mapped) {
    use_image(r, image, false);
  }
  bool has_ring = use_memory(r);
  pthread_mutex_unlock(&r->lock);
  if (image && !w->mapped) {
    munmap(image, file_bytes(r));
  }
  return has_ring;
}

// publish writes the header, and gives the file its name.
static bool publish(writer *w) {
  file_header header = w->r->header;
  header.seal = check_of(0, &header.seal, sizeof header - offsetof(file_header, seal));
  char path[sizeof w->path];
  snprintf(path, sizeof path, "%s/%s.ncclrec", w->r->folder, w->r->name);
  if (!put(w, &header, sizeof header, 0) || (!w->mapped && fdatasync(w->file) != 0) || rename(w->path, path) != 0) {
    return false;
  }
  memcpy(w->path, path, sizeof path);
  return true;
}

// copy_ring writes the blocks that have changed, neighbours together.
static bool copy_ring(writer *w) {
  recorder *r = w->r;
  size_t slots = r->header.slots;
  for (size_t first = 0; first < slots;) {
    size_t end = first;
    while (end < slots && end - first < BLOCKS_IN_A_WRITE * BLOCK_SLOTS &&
           SWAP(r->changed_blocks[end / BLOCK_SLOTS], 1, 0)) {
      end += BLOCK_SLOTS;
    }
    size_t bytes = ((end < slots ? end : slots) - first) * sizeof(file_slot);
    copy_words(w->slots, &r->ring[first], bytes);
    if (!put(w, w->slots, bytes, RING_AT + first * sizeof(file_slot))) {
      return false;
    }
    first = end > first ? end : first + BLOCK_SLOTS;
  }
  return true;
}

// write_state brings the file up to date. One area always holds a whole state, while the other is being written.
static bool write_state(writer *w) {
  recorder *r = w->r;
  file_state *state = (file_state *)w->area;
  pthread_mutex_lock(&r->lock);
  size_t bytes = nb_make_state(r, state, &w->first_open);
  pthread_mutex_unlock(&r->lock);
  size_t offset = STATES_AT + (size_t)w->side * AREA_BYTES;
  w->side = !w->side;
  if (w->mapped) {
    memcpy(r->image + offset, state, bytes);
    return true;
  }
  return copy_ring(w) && put(w, state, bytes, offset);
}

static bool sync_if_due(writer *w) {
  uint64_t time = now(w->r);
  if (w->mapped || time - w->synced < SYNC_EVERY) {
    return true;
  }
  w->synced = time;
  return fdatasync(w->file) == 0;
}

// wait_for_turn tells the threads that wait for a write that it is done, and sleeps until the next is due or is asked
// for. It gives the count of requests that the next write will serve.
static uint64_t wait_for_turn(recorder *r, uint64_t served) {
  struct timespec due = nb_deadline(CLOCK_MONOTONIC_COARSE, WRITE_EVERY);
  pthread_mutex_lock(&r->lock);
  r->writes_done = served;
  pthread_cond_broadcast(&r->written);
  while (r->writes_asked == served && pthread_cond_timedwait(&r->wake, &r->lock, &due) == 0) {
  }
  uint64_t asked = r->writes_asked;
  pthread_mutex_unlock(&r->lock);
  return asked;
}

// give_up says why the file cannot be written, and removes it: a file whose heartbeat stops would accuse its process.
static void give_up(writer *w) {
  recorder *r = w->r;
  char cause[100];
  nb_say("cannot write in %s: %s; process %d on %s runs on unrecorded", r->folder,
         strerror_r(errno, cause, sizeof cause), r->header.pid, r->header.host);
  if (w->file >= 0) {
    unlink(w->path);
    close(w->file);
  }
  pthread_mutex_lock(&r->lock);
  r->failed = true;
  pthread_cond_broadcast(&r->written);
  pthread_mutex_unlock(&r->lock);
}

static void *run_writer(void *argument) {
  writer *w = argument;
  recorder *r = w->r;
  pthread_setname_np(pthread_self(), "ncclbench-rec");
  pthread_mutex_lock(&r->lock);
  bool may_map = !r->header.copied;
  pthread_mutex_unlock(&r->lock);
  bool healthy = create(w, may_map) && write_state(w) && publish(w);
  for (uint64_t served = 1; healthy;) {
    served = wait_for_turn(r, served);
    healthy = sync_if_due(w) && write_state(w);
  }
  give_up(w);
  return NULL;
}

// nb_write_now has the file brought up to date, and waits a little for that. It is called under the lock.
void nb_write_now(recorder *r) {
  // A write that an earlier caller gave up on is not waited for again.
  bool stuck = r->writes_asked > r->writes_done && now(r) - r->asked_at >= LONGEST_WAIT;
  if (r->writes_asked == r->writes_done) {
    r->asked_at = now(r);
  }
  uint64_t mine = ++r->writes_asked;
  pthread_cond_signal(&r->wake);
  struct timespec deadline = nb_deadline(CLOCK_MONOTONIC_COARSE, LONGEST_WAIT);
  while (!stuck && !r->failed && r->writes_done < mine) {
    stuck = pthread_cond_timedwait(&r->written, &r->lock, &deadline) != 0;
  }
}

// nb_start_writer starts the thread, and reports whether there is a ring to record in. If the file takes long to make,
// recording begins in memory.
bool nb_start_writer(recorder *r) {
  writer *w = nb_map_memory(sizeof *w);
  if (!w) {
    return false;
  }
  w->r = r;
  // The thread takes none of the job's signals, nor SIGXFSZ for its own writes.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_mutex_lock(&r->lock);
  pthread_t thread;
  int failure = pthread_create(&thread, NULL, run_writer, w);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (failure) {
    nb_say("cannot start a thread: %s; process %d on %s runs on unrecorded", strerror(failure), r->header.pid,
           r->header.host);
  } else {
    pthread_detach(thread);
    nb_write_now(r);
  }
  bool started = !failure && !r->failed && use_memory(r);
  pthread_mutex_unlock(&r->lock);
  return started;
}
