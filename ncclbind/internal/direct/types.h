// The types and sizes that direct.cu shares with gpu.h, and with the tests' stand-in for gpu.h.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;

// A cell is the most that one thread reads or writes at once. A single element is kept at the start of a cell.
enum { CELL_BYTES = 16 };
typedef u32 cell __attribute__((vector_size(CELL_BYTES)));
typedef u64 longs __attribute__((vector_size(CELL_BYTES)));
typedef float floats __attribute__((vector_size(CELL_BYTES)));
typedef double doubles __attribute__((vector_size(CELL_BYTES)));

// The threads of a block, and of a warp.
enum { THREADS = 512, WARP = 32 };

// A team is a kernel's last argument, laid out like Team in direct.go.
struct team {
  u64 stride;   // from one rank's copy of a window to the next rank's
  u64 arrivals; // rank 0's window of the barrier
  u64 aborted;  // a word of the host's, which ends all waiting once it is set
  u32 rank, ranks;
  u32 vectors; // is set if each thread moves 128 bytes at a time, and not one element
};
