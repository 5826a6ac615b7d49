// What the stand-in driver shares with the stand-in NCCL and cuBLAS.
#include <stdlib.h>
#include <string.h>

// A context is a device's primary context.
typedef struct {
  int device;
} context;

typedef struct {
  context *owner;
  int pending;           // counts the operations that are not done
  int loaded;            // is set from an operation until the next kernel, or until the host sees the stream idle
  struct graph *capture; // is NULL unless the stream is being captured
  struct launch *last_launch; // of a built-in kernel, until all of them are done
} stream;

// stub_current is the calling thread's context, or NULL.
context *stub_current(void);
// stub_owner is the context of the allocation that holds all of the bytes, or NULL.
context *stub_owner(const void *at, size_t bytes);
// stub_stream resolves the null stream to that of the given context.
stream *stub_stream(stream *s, context *c);
// stub_enqueue calls run with args: at once, or at each launch if the stream is being captured.
void stub_enqueue(stream *s, void (*run)(const void *), const void *args, size_t bytes);
// stub_busy reports whether any created stream has an operation that is not done.
int stub_busy(void);
// stub_fails reports whether STUB_FAIL, which is CALL or CALL:DEVICE, names this call.
int stub_fails(const char *call, const context *c);
// stub_setting reads a number from the environment variable name.
long stub_setting(const char *name, long otherwise);
int cuMemAlloc_v2(void **at, size_t bytes);
int cuMemFree_v2(void *at);

// ---- direct.c

// STUB_ALL_RANKS is the rank in a multimem address.
enum { STUB_ALL_RANKS = 255 };
// stub_map_window lets the built-in kernels reach a rank's window, at the address that stub_window_address gives.
void stub_map_window(int rank, int number, void *at, size_t bytes);
unsigned long long stub_window_address(int rank, int number);
// stub_find_built_in gives the function of a built-in kernel that the PTX has, or NULL.
void *stub_find_built_in(const char *ptx, const char *name);
// stub_built_in_runs reports whether any launch of a built-in kernel is not done.
int stub_built_in_runs(void);
// stub_launch_built_in enqueues the function, and reports whether it could.
int stub_launch_built_in(void *function, unsigned blocks, unsigned threads, stream *s, void **args);

// ---- user_kernel.h

// A device comm is the stand-in's ncclDevComm.
typedef struct {
  int rank, ranks;
  unsigned barriers;
} stub_device_comm;

// stub_find_user_kernel gives the function that stands in for a symbol of a cubin. It is launched as a built-in one is.
void *stub_find_user_kernel(const char *symbol);
int stub_kernel_faulted(void);
// stub_hold_up delays a device's next kernel, and stub_crowd the one that is waiting for its peers.
void stub_hold_up(int device);
void stub_crowd(int device);
// stub_host_reads notes that the host has copied from a device.
void stub_host_reads(int device);

// ---- clock.c

// stub_spend moves the clock on. It is NULL unless clock.so is preloaded.
void stub_spend(double us) __attribute__((weak));

// ---- tuning.c

// NCCL's numbers for two algorithms, two protocols and two levels of its log.
enum { TREE = 0, RING = 1, LL128 = 1, SIMPLE = 2 };

enum { LOG_WARN = 2, LOG_INFO = 3 };

// A choice is how an operation runs. 0 channels stands for the default.
typedef struct {
  int algorithm, protocol, channels;
} choice;

// stub_log is NCCL's logger, which writes to NCCL_DEBUG_FILE. An INFO message takes its line for the device.
void stub_log(int level, unsigned long subsystems, const char *file, int line, const char *format, ...);
#define stub_log_on(device, ...) stub_log(LOG_INFO, 0, "", device, __VA_ARGS__)
// stub_load_tuner gives a communicator's state for stub_choose, or NULL if there is nothing to choose.
void *stub_load_tuner(int ranks);
// stub_choose asks the tuner, and updates c. It fails if the tuner picks what was not offered.
int stub_choose(void *state, int collective, size_t bytes, choice *c);
// stub_charge spends the time that an operation takes with the choice.
void stub_charge(size_t bytes, choice c);
