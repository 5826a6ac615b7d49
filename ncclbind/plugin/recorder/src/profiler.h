// The part of NCCL's profiler interface that the recorder uses, for versions 4 to 7.
//
// Later versions only add members at the end of each kind of event, so one declaration serves all. Version 4 differs
// in three ways: its type has 8 bits, it has no events of the API, and an operation's parent is its kernel.
#ifndef NB_PROFILER_H
#define NB_PROFILER_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The types of event, which are also the bits of the mask that asks for them.
enum {
  EVENT_KERNEL = 1 << 0, // NCCL's "Group": the operations of one kernel
  EVENT_COLLECTIVE = 1 << 1,
  EVENT_TRANSFER = 1 << 2, // a send or a receive
  EVENT_PROXY = 1 << 3,    // one channel's network work with one peer
  EVENT_STEP = 1 << 4,
  EVENT_CHANNEL = 1 << 6, // one channel's work on the GPU
  EVENT_GROUP = 1 << 8,   // the program's group, or its lone call
  EVENT_COLLECTIVE_CALL = 1 << 9,
  EVENT_TRANSFER_CALL = 1 << 10,
  EVENT_LAUNCH = 1 << 11,
};

// The states that events pass through.
enum {
  STATE_SEND_FOR_GPU = 8,
  STATE_SEND_ON_WIRE = 9,
  STATE_RECEIVE_FOR_DATA = 10,
  STATE_RECEIVE_FLUSH = 11,
  STATE_RECEIVE_FOR_GPU = 12,
  STATE_SEND_FOR_PEER = 20,
  STATE_CHANNEL_ENDED = 22,
  STATE_GROUP_CLOSED = 24,
};

typedef struct {
  uint64_t type;
  void *parent;
  int rank;
  union {
    struct {
      const char *verb;
      size_t count;
      const char *type;
      int root;
      void *stream;
      bool captured;
    } collective_call;
    struct {
      const char *verb;
      size_t count;
      const char *type;
      void *stream;
      bool captured;
    } transfer_call;
    struct {
      uint64_t seq; // counts each verb apart
      const char *verb;
      const void *input;
      void *output;
      size_t count;
      int root;
      const char *type;
      uint8_t channels, warps;
      const char *algorithm, *protocol;
      void *kernel; // from version 5
    } collective;
    struct {
      const char *verb;
      void *buffer;
      const char *type;
      size_t count;
      int peer;
      uint8_t channels;
      void *kernel; // from version 5
    } transfer;
    struct {
      int pid;
      uint8_t channel;
      int peer, steps, chunk_bytes, is_send;
    } proxy;
    struct {
      int number;
    } step;
    struct {
      uint8_t number;
      uint64_t gpu_time;
    } channel;
  };
} nccl_event;

// What comes with a state: a step's size, or the GPU's time at a channel's end.
typedef union {
  size_t bytes;
  uint64_t gpu_time;
} nccl_detail;

typedef void (*nccl_logger)(int level, unsigned long subsystems, const char *file, int line, const char *format, ...);

// The table that a plugin exports as ncclProfiler_vN. Every function returns 0 for success.
typedef struct {
  const char *name;
  union {
    int (*v1)(void **context, int *mask);
    int (*v4)(void **context, int *mask, const char *name, uint64_t hash, int nodes, int size, int rank, nccl_logger);
    int (*v5)(void **context, uint64_t hash, int *mask, const char *name, int nodes, int size, int rank, nccl_logger);
  } init;
  int (*start)(void *context, void **handle, nccl_event *event);
  int (*stop)(void *handle);
  int (*state)(void *handle, int state, nccl_detail *detail);
  int (*finalize)(void *context);
} nccl_profiler;

#endif
