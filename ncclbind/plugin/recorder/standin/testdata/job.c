// A stand-in for a job whose NCCL loads the profiler plugin that NCCL_PROFILER_PLUGIN names. Its ranks really wait for
// each other. Operation N is an all-reduce of count+N floats, unless an argument says otherwise. Arguments are
// NAME=VALUE, and these are the defaults:
//
//   interface=5    1 to 7, as NCCL 2.23, 2.24, 2.26, 2.27, 2.28, 2.30 and 2.32
//   ranks=4        each is a child process, with RANK set
//   threads=0      1 makes them threads of this process
//   rank=-1        plays this rank alone, in this process; the others must be given the same meet=FILE, a new file
//   per_host=0     names the hosts node0, node1..., with this many ranks on each
//   hash=4660      the communicator's; comms=1 makes and destroys that many, one after another, before the last is used
//   ops=20         -1 is for ever; count=1024; every=0 is a pause before each, in microseconds
//   ahead=0        how many more the program queues before it waits for one
//   network=0      1 has each rank send to the next over the network
//   transfers=0    1 makes each odd operation a group: a send to the next rank, and a receive from the one before
//   nested=0       1 puts each of those calls in an inner group of its own, as PyTorch does
//   self=-1        this operation is a send to oneself, with its receive
//   tree=0         1 has the all-reduces use a tree
//   broadcast=-1   this operation is a broadcast from rank 0
//   hidden=-1      this one shows nothing after its call, as a symmetric kernel does
//   partial=-1     NCCL loses the events of one of this one's channels
//   override=-1    before this one, something else switches kernel events off
//   graph=-1       this one and the next are captured; they and all later ones are replays of the two graphs in turn
//   plain=-1       this one is a plain call all the same
//   nonblocking=0  1 has another thread launch, after the call has returned
//   relay=0        1 does network work for another process's rank (PXN)
//   fork=0         1 forks a child that exits at once, after the first operation
//
// fault=KIND plants a fault in rank culprit=1, at operation at=10:
//
//   absent      never calls it                   connecting  likewise, and the others are stuck connecting
//   other       calls an all-gather instead      size        calls it with twice the count
//   group       never closes its group           launch      is blocked in CUDA's launch
//   queued      is behind other work on its GPU  silent      arrives, but its sends are never delivered (network=1)
//   dead        is killed before it              exit        exits with code 3 before it
//   pause       calls it ms=20 late              late        calls it and every later one ms late
//   slowlink    takes ms longer for each send from then on (network=1)
//
// Once a rank is stuck, it finishes meanwhile=0 operations on a communicator of its own, and its clock jumps by
// waited=0 seconds. After hold=100 ms, or never if that is -1, it is killed with SIGKILL; with abort=1 it aborts its
// communicator and exits with 1. The parent exits with 1 if any child failed. With until=FILE, a hold or a pause begins
// only once that file has something in it, such as record's notice.
#include "job.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

arguments job = {.interface = 5, .ranks = 4, .rank = -1, .hash = 4660, .comms = 1, .ops = 20, .count = 1024,
                 .broadcast = -1, .graph = -1, .hidden = -1, .self = -1, .culprit = 1, .at = 10, .ms = 20, .hold = 100,
                 .plain = -1, .partial = -1, .override = -1, .fault = ""};
meeting *shared;

static _Atomic long clock_jump; // in seconds
static _Atomic long writes;     // the recorder reads the coarse clock after each write of its file
static int own_rank;

// The plugin finds the next three functions here first.
int clock_gettime(clockid_t clock, struct timespec *time) {
  static int (*_Atomic real)(clockid_t, struct timespec *);
  if (!real) {
    real = (int (*)(clockid_t, struct timespec *))dlsym(RTLD_NEXT, "clock_gettime");
  }
  int result = real(clock, time);
  writes += clock == CLOCK_MONOTONIC_COARSE;
  time->tv_sec += clock == CLOCK_MONOTONIC ? clock_jump : 0;
  return result;
}

int gethostname(char *name, size_t size) {
  struct utsname system;
  uname(&system);
  if (job.per_host) {
    snprintf(name, size, "node%ld", own_rank / job.per_host);
  } else {
    snprintf(name, size, "%s", system.nodename);
  }
  return 0;
}

int ncclGetVersion(int *version) {
  *version = (int[]){0, 22304, 22403, 22602, 22707, 22809, 23007, 23203}[job.interface];
  return 0;
}

void sleep_us(long microseconds) {
  if (microseconds > 0) {
    nanosleep(&(struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000}, NULL);
  }
}

// nap sleeps between two tries at something, for longer as they add up, so that a long wait takes little of the CPU.
void nap(long tries) { sleep_us(tries < 100 ? 20 + tries * tries : 10000); }

static void await_file(void) {
  struct stat file;
  for (long tries = 0; job.until && (stat(job.until, &file) != 0 || file.st_size == 0); tries++) {
    nap(tries);
  }
}

bool fault_is(const char *kind, long number) { return number == job.at && strcmp(job.fault, kind) == 0; }

bool is_culprit(const rank *r, const char *kind, long number) {
  return r->number == job.culprit && fault_is(kind, number);
}

// stick is where a thread waits for what will never come. It returns only for an abort.
void stick(rank *r) {
  // The other threads of the rank get to their own ends first.
  sleep_us(20000);
  shared->ranks[r->number].stuck = true;
  for (int other = 0, tries = 0; other < job.ranks && tries < 1000; tries++) {
    bool gone = other == job.culprit && (fault_is("dead", job.at) || fault_is("exit", job.at));
    other += gone || shared->ranks[other].stuck;
    sleep_us(1000);
  }
  work_elsewhere(job.meanwhile);
  clock_jump = job.waited;
  // However busy the machine is, the file is brought up to date before the kill.
  for (long before = writes, tries = 0; before > 0 && writes < before + 2 && tries < 1000; tries++) {
    sleep_us(5000);
  }
  while (job.hold < 0) {
    pause();
  }
  await_file();
  sleep_us(job.hold * 1000);
  if (!job.abort) {
    kill(getpid(), SIGKILL);
  }
  shared->aborted = true;
}

static kernel operation(const rank *r, long number) {
  size_t count = (size_t)(job.count + number) * (is_culprit(r, "size", number) ? 2 : 1);
  kernel k = {.number = number, .count = 1, .tasks = {{.verb = "AllReduce", .count = count}}};
  if (is_culprit(r, "other", number)) {
    k.tasks[0].verb = "AllGather";
  } else if (number == job.broadcast) {
    k.tasks[0].verb = "Broadcast";
  } else if ((job.transfers && number % 2) || number == job.self) {
    long step = number != job.self;
    k.count = 2;
    k.tasks[0] = (task){.verb = "Send", .count = count, .peer = (int)((r->number + step) % job.ranks)};
    k.tasks[1] = (task){.verb = "Recv", .count = count, .peer = (int)((r->number + job.ranks - step) % job.ranks)};
  }
  k.tasks[0].silent = number == job.hidden;
  return k;
}

// before does what the program does ahead of an operation, and reports whether it goes on to the operation.
static bool before(rank *r, long number) {
  sleep_us(job.every);
  if (is_culprit(r, "pause", number)) {
    await_file();
  }
  if (is_culprit(r, "pause", number) || (number >= job.at && is_culprit(r, "late", job.at))) {
    sleep_us(job.ms * 1000);
  }
  if (job.fork && number == 1) {
    pid_t child = fork();
    if (child == 0) {
      exit(7);
    }
    int status;
    if (waitpid(child, &status, 0) != child || !WIFEXITED(status)) {
      abort();
    }
  }
  bool dies = is_culprit(r, "dead", number), exits = is_culprit(r, "exit", number);
  bool stops = is_culprit(r, "absent", number) || is_culprit(r, "connecting", number);
  if (dies || exits || stops) {
    wait_for_gpu(r, 0);
  }
  if (dies) {
    kill(getpid(), SIGKILL);
  } else if (exits) {
    exit(3);
  } else if (stops) {
    stick(r);
  }
  return !shared->aborted;
}

static void *play(void *number) {
  rank *r = calloc(1, sizeof *r);
  for (long earlier = job.comms - 1; earlier > 0; earlier--) {
    create(r, (int)(intptr_t)number, (uint64_t)(job.hash + earlier));
    destroy(r);
  }
  create(r, (int)(intptr_t)number, (uint64_t)job.hash);
  kernel graphs[2];
  for (long n = 0; n != job.ops && before(r, n); n++) {
    for (int i = 0; n == job.graph && i < 2; i++) {
      graphs[i] = operation(r, n + i);
      graphs[i].captured = true;
      call(r, &graphs[i]);
    }
    if (job.graph >= 0 && n >= job.graph && n != job.plain) {
      replay(r, graphs[(n - job.graph) % 2], n);
    } else {
      kernel k = operation(r, n);
      call(r, &k);
    }
    wait_for_gpu(r, job.ahead);
  }
  wait_for_gpu(r, 0);
  destroy(r);
  free(r);
  return NULL;
}

static int play_process(int number) {
  char text[20];
  snprintf(text, sizeof text, "%d", number);
  setenv("RANK", text, 1);
  own_rank = number;
  load_plugin();
  play((void *)(intptr_t)number);
  return shared->aborted;
}

static int play_threads(void) {
  pthread_t threads[MOST_RANKS];
  load_plugin();
  for (intptr_t i = 0; i < job.ranks; i++) {
    pthread_create(&threads[i], NULL, play, (void *)i);
  }
  for (int i = 0; i < job.ranks; i++) {
    pthread_join(threads[i], NULL);
  }
  return shared->aborted;
}

static int play_children(void) {
  for (int i = 0; i < job.ranks; i++) {
    if (fork() == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      return play_process(i);
    }
  }
  bool failed = false;
  for (int status; wait(&status) > 0;) {
    failed |= status != 0;
  }
  return failed;
}

static bool parse(char *argument) {
#define NUMBER(name) {#name, &job.name}
  const struct {
    const char *name;
    long *value;
  } numbers[] = {
      NUMBER(interface), NUMBER(ranks), NUMBER(rank), NUMBER(threads), NUMBER(per_host), NUMBER(hash), NUMBER(comms),
      NUMBER(ops), NUMBER(count), NUMBER(every), NUMBER(ahead), NUMBER(network), NUMBER(transfers), NUMBER(self),
      NUMBER(tree), NUMBER(broadcast), NUMBER(hidden), NUMBER(partial), NUMBER(override), NUMBER(graph),
      NUMBER(plain), NUMBER(nonblocking), NUMBER(relay), NUMBER(fork), NUMBER(culprit), NUMBER(at), NUMBER(ms),
      NUMBER(meanwhile), NUMBER(waited), NUMBER(hold), NUMBER(abort), NUMBER(nested),
  };
  const char *name = strsep(&argument, "=");
  if (argument && strcmp(name, "meet") == 0) {
    job.meet = argument;
    return true;
  }
  if (argument && strcmp(name, "until") == 0) {
    job.until = argument;
    return true;
  }
  if (argument && strcmp(name, "fault") == 0) {
    char word[40];
    snprintf(word, sizeof word, " %s ", argument);
    job.fault = argument;
    return strstr(" absent connecting other size group launch queued silent dead exit pause late slowlink ", word);
  }
  for (size_t i = 0; argument && i < sizeof numbers / sizeof *numbers; i++) {
    if (strcmp(name, numbers[i].name) == 0) {
      *numbers[i].value = strtol(argument, &argument, 0);
      return *argument == '\0';
    }
  }
  return false;
}

int main(int count, char **words) {
  for (int i = 1; i < count; i++) {
    if (!parse(words[i])) {
      fprintf(stderr, "standin-job: bad argument %s\n", words[i]);
      return 2;
    }
  }
  int file = job.meet ? open(job.meet, O_RDWR | O_CREAT, 0666) : -1;
  bool fits = job.ranks >= 1 && job.ranks <= MOST_RANKS && job.ahead < QUEUE;
  fits = fits && job.interface >= 1 && job.interface <= 7;
  if (!fits || (job.meet && ftruncate(file, sizeof *shared) != 0) || (job.rank >= 0 && job.ranks > 1 && !job.meet)) {
    fprintf(stderr, "standin-job: bad ranks, interface, ahead or meet\n");
    return 2;
  }
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | (job.meet ? 0 : MAP_ANONYMOUS), file, 0);
  if (job.rank >= 0) {
    return play_process((int)job.rank);
  }
  return job.threads ? play_threads() : play_children();
}
