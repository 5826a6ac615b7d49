#define _GNU_SOURCE
#include "witness.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static sigset_t ignored_at_start;
// The memory of the process's arguments, which is what ps shows.
static char *arguments;
static size_t arguments_size;

// This runs before Go's runtime puts its own handlers on the ignored signals.
__attribute__((constructor)) static void note_start(int argc, char **argv) {
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN) sigaddset(&ignored_at_start, number);
  }
#ifdef __GLIBC__  // other C libraries give a constructor no arguments
  if (argc > 0) {
    arguments = argv[0];
    arguments_size = strchr(argv[argc - 1], '\0') - arguments;
  }
#endif
}

int nb_was_ignored(int signal_number) { return sigismember(&ignored_at_start, signal_number) == 1; }

// serve is the whole life of a witness, which has all signals blocked. Each question is a signal's number.
static void serve(int socket, const char *title) {
  prctl(PR_SET_NAME, "witness");
  if (arguments) strncpy(arguments, title, arguments_size);
  unsigned char number;
  while (read(socket, &number, 1) == 1) {
    sigset_t asked;
    sigemptyset(&asked);
    sigaddset(&asked, number);
    const struct timespec no_wait = {0};
    unsigned char got = 0;
    while (sigtimedwait(&asked, NULL, &no_wait) == number) got = 1;
    if (write(socket, &got, 1) != 1) break;
  }
  _exit(0);
}

nb_witness nb_start_witness(const char *title) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return (nb_witness){.pid = -1, .socket = -1};
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int pid = fork();
  if (pid == 0) {
    close(ends[0]);
    serve(ends[1], title);
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  close(ends[1]);
  return (nb_witness){.pid = pid, .socket = ends[0]};
}

int nb_ask_witness(nb_witness witness, int signal_number) {
  if (witness.pid < 0) return 0;
  kill(witness.pid, SIGCONT);  // a stopped witness would never answer
  unsigned char number = signal_number, got = 0;
  if (send(witness.socket, &number, 1, MSG_NOSIGNAL) != 1) return 0;
  return TEMP_FAILURE_RETRY(read(witness.socket, &got, 1)) == 1 && got;
}

void nb_stop_witness(nb_witness witness) {
  close(witness.socket);
  if (witness.pid < 0) return;
  kill(witness.pid, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(witness.pid, NULL, 0));
}
