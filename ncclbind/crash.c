// Reports a crash inside NCCL, the driver or a plugin, with the library's name and the C stack.
//
// Go's own handler would print a thousand lines about goroutines, and none about the library. It also asks the other
// threads for their stacks by SIGQUIT, which then kills the process and is taken for the cause.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "core.h"

enum { MOST_FRAMES = 24 };

// names has the signals by which a process crashes.
static const char *const names[] = {
    [SIGSEGV] = "SIGSEGV", [SIGBUS] = "SIGBUS", [SIGFPE] = "SIGFPE", [SIGILL] = "SIGILL", [SIGABRT] = "SIGABRT",
};
enum { SIGNALS = sizeof names / sizeof *names };

// earlier has the handlers that were there before, which are Go's.
static struct sigaction earlier[SIGNALS];

// The linker marks the bounds of the executable's own code.
extern char __executable_start[], etext[];

static char *interrupted_at(const ucontext_t *context) {
#ifdef __aarch64__
  return (char *)context->uc_mcontext.pc;
#else
  return (char *)context->uc_mcontext.gregs[REG_RIP];
#endif
}

// library_in names the file of the innermost frame that is not the C library's, since that one only does as it is asked.
static const char *library_in(void **frames, int count) {
  for (int i = 0; i < count; i++) {
    Dl_info found;
    if (dladdr(frames[i], &found) && !strstr(found.dli_fname, "/libc.so")) return found.dli_fname;
  }
  return "an unknown library";
}

static void report(int number, void *at) {
  void *frames[MOST_FRAMES];
  int count = backtrace(frames, MOST_FRAMES);
  // The first frames are those of this handler.
  int first = 0;
  while (first < count && frames[first] != at) first++;
  char line[1024];
  snprintf(line, sizeof line, "ncclbench: pid %d crashed (%s) in %.900s\n", (int)getpid(), names[number],
           library_in(frames + first, count - first));
  if (write(STDERR_FILENO, line, strlen(line)) > 0) backtrace_symbols_fd(frames + first, count - first, STDERR_FILENO);
}

static void on_signal(int number, siginfo_t *info, void *context) {
  char *at = interrupted_at(context);
  int in_executable = at >= __executable_start && at < etext;
  int from_outside = info->si_code <= 0 && info->si_pid != getpid();
  if (in_executable || from_outside) {
    earlier[number].sa_sigaction(number, info, context);
    return;
  }
  report(number, at);
  // The process dies of the same signal as soon as this handler returns.
  signal(number, SIG_DFL);
  raise(number);
}

static void install(void) {
  // The first backtrace loads a library, which a handler must not do.
  void *frame;
  backtrace(&frame, 1);
  struct sigaction ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
  sigfillset(&ours.sa_mask);
  for (int number = 0; number < SIGNALS; number++) {
    if (!names[number] || sigaction(number, NULL, &earlier[number])) continue;
    // Without this flag the handler is not Go's, and could not be called in the same way.
    if (earlier[number].sa_flags & SA_SIGINFO) sigaction(number, &ours, NULL);
  }
}

void nb_report_crashes(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, install);
}
