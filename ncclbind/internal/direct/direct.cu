// The built-in kernels of -D. They are plain C, so that the tests' stand-in driver can run this same source on the CPU.
//
// A kernel is given each window as the address of rank 0's copy, or for multimem as the address of all copies at once.
// Each block meets the block of the same number on every other rank before its work, so that all inputs are ready and
// all outputs may be written, and again after it, so that all outputs are complete.
#ifdef __CUDA__
#include "types.h"
#include "gpu.h"
#endif

// ---- The barrier
//
// Each rank's window of the barrier has a word for every block and rank: the number of the last meeting at which that
// rank's block has arrived. The numbers live on the GPU, so a launch that a graph repeats counts on by itself.

// A waiting thread looks at the host's memory only once in so many tries, as that takes microseconds.
enum { TRIES_BETWEEN_LOOKS = 256 };

// meet tells all ranks that the block has arrived at a meeting, and waits until theirs have. row is the block's words
// in rank 0's window. With release, the ranks then also see all that the block has written. It returns 0 if the host
// has ended the waiting.
SHARED_CODE int meet(u64 row, u64 stride, u64 aborted, u32 rank, u32 ranks, u32 meeting, int release) {
  int gave_up = 0;
  any_thread(0); // the whole block has come this far
  EACH_THREAD for (u32 peer = THREAD; peer < ranks; peer += THREADS) {
    store_flag(row + peer * stride + rank * sizeof(u32), meeting, release);
  }
  EACH_THREAD for (u32 peer = THREAD; peer < ranks; peer += THREADS) {
    u64 arrival = row + rank * stride + peer * sizeof(u32);
    // A peer may be a meeting ahead already, and the numbers wrap round.
    for (u32 tries = 1; !gave_up && (int)(load_flag(arrival) - meeting) < 0; tries++) {
      if (tries % TRIES_BETWEEN_LOOKS == 0) gave_up = load_flag(aborted);
    }
  }
  return !any_thread(gave_up);
}

// COLLECTIVE defines a kernel that does some work between two meetings. It takes nccl-tests' seven arguments.
// A block learns the number of its last meeting from what it told its own rank then.
#define COLLECTIVE(name, work, type)                                                                    \
  KERNEL void name(u64 input, u64 input_offset, u64 output, u64 output_offset, u64 count, int root,     \
                   struct team team) {                                                                  \
    (void)root;                                                                                         \
    u64 row = team.arrivals + BLOCK * team.ranks * sizeof(u32);                                         \
    u32 last = AT(u32, row + team.rank * (team.stride + sizeof(u32)));                                  \
    if (!meet(row, team.stride, team.aborted, team.rank, team.ranks, last + 1, 0)) return;              \
    EACH_THREAD work(&team, input + input_offset, output + output_offset, count * size_of(type), type); \
    meet(row, team.stride, team.aborted, team.rank, team.ranks, last + 2, 1);                           \
  }

// ---- Elements and cells

// Integers add alike with or without a sign.
enum type { INT8, INT16, INT32, INT64, HALF, FLOAT, DOUBLE };

// How an all-reduce reaches the other ranks.
enum path { PEER_BY_PEER, MULTIMEM };

INLINE u32 size_of(enum type type) {
  switch (type) {
  case INT8: return 1;
  case INT16:
  case HALF: return 2;
  case INT32:
  case FLOAT: return 4;
  default: return 8;
  }
}

// add adds two cells, element by element.
INLINE cell add(enum type type, cell a, cell b) {
  const u32 top_bits = 0x80808080;
  switch (type) {
  case INT8: return ((a & ~top_bits) + (b & ~top_bits)) ^ ((a ^ b) & top_bits); // no byte carries into the next
  case INT64: return (cell)((longs)a + (longs)b);
  case HALF:
    return (cell){add_halves(a[0], b[0]), add_halves(a[1], b[1]), add_halves(a[2], b[2]), add_halves(a[3], b[3])};
  case FLOAT: return (cell)((floats)a + (floats)b);
  case DOUBLE: return (cell)((doubles)a + (doubles)b);
  default: return a + b;
  }
}

// load reads one element or a whole cell.
INLINE cell load(u64 address, u32 bytes) {
  switch (bytes) {
  case 1: return (cell){AT(u8, address)};
  case 2: return (cell){AT(u16, address)};
  case 4: return (cell){AT(u32, address)};
  case 8: return (cell)(longs){AT(u64, address)};
  default: return AT(cell, address);
  }
}

INLINE void store(u64 address, u32 bytes, cell value) {
  switch (bytes) {
  case 1: AT(u8, address) = value[0]; break;
  case 2: AT(u16, address) = value[0]; break;
  case 4: AT(u32, address) = value[0]; break;
  case 8: AT(u64, address) = ((longs)value)[0]; break;
  default: AT(cell, address) = value;
  }
}

// load_sum is load for the sum of all ranks' floats or doubles. Multimem has no vectors of doubles.
INLINE cell load_sum(u64 address, u32 bytes, enum type type) {
  if (type == FLOAT && bytes == CELL_BYTES) return (cell)multimem_load_floats(address);
  if (type == FLOAT) return (cell)(floats){multimem_load_float(address)};
  doubles sums = {multimem_load_double(address)};
  if (bytes == CELL_BYTES) sums[1] = multimem_load_double(address + sizeof(double));
  return (cell)sums;
}

// store_to_all is store to all ranks at once.
INLINE void store_to_all(u64 address, u32 bytes, enum type type, cell value) {
  if (type == FLOAT && bytes == CELL_BYTES) {
    multimem_store_floats(address, (floats)value);
  } else if (type == FLOAT) {
    multimem_store_float(address, ((floats)value)[0]);
  } else {
    multimem_store_double(address, ((doubles)value)[0]);
    if (bytes == CELL_BYTES) multimem_store_double(address + sizeof(double), ((doubles)value)[1]);
  }
}

// ---- Tiles
//
// A tile is what one warp of a vector kernel moves at a time: 8 rows, each with a cell for every thread.

enum { ROWS = 8, ROW_BYTES = WARP * CELL_BYTES, TILE_BYTES = ROWS * ROW_BYTES };

// A tiling divides data into whole tiles, which begin at the byte start, and the loose bytes before and after them.
struct tiling {
  u32 start, tiles;
  u64 loose;
};

// tile fits tiles into data that goes from one address to another. None fit unless the kernel uses vectors, and
// cells line up at both addresses.
INLINE struct tiling tile(u64 from, u64 to, u64 bytes, int vectors) {
  u32 start = -from % CELL_BYTES;
  if (!vectors || (from - to) % CELL_BYTES || bytes < start) return (struct tiling){0, 0, bytes};
  u32 tiles = (bytes - start) / TILE_BYTES;
  return (struct tiling){start, tiles, bytes - (u64)tiles * TILE_BYTES};
}

// cell_offset is where the thread's first cell of a tile lies in the data.
INLINE u64 cell_offset(struct tiling t, u32 number) {
  return t.start + (u64)number * TILE_BYTES + THREAD % WARP * CELL_BYTES;
}

// loose_offset is where one of the loose bytes lies in the data.
INLINE u64 loose_offset(struct tiling t, u64 byte) { return byte < t.start ? byte : byte + (u64)t.tiles * TILE_BYTES; }

// next_peer goes round the ranks. Each rank starts with itself, so that they do not all turn to one peer at once.
INLINE u32 next_peer(const struct team *team, u32 peer) { return peer + 1 == team->ranks ? 0 : peer + 1; }

// ---- All-reduce

// reduce sums some rows, of the given bytes each, over all ranks' inputs, and stores the sums in all ranks' outputs.
INLINE void reduce(const struct team *team, u64 from, u64 to, int rows, u32 bytes, enum type type, enum path path) {
  cell sums[ROWS];
  if (path == MULTIMEM) {
    UNROLL for (int i = 0; i < rows; i++) sums[i] = load_sum(from + i * ROW_BYTES, bytes, type);
    UNROLL for (int i = 0; i < rows; i++) store_to_all(to + i * ROW_BYTES, bytes, type, sums[i]);
    return;
  }
  // Nothing waits for the rank's own rows until the first peer's have been asked for too.
  u32 peer = team->rank;
  UNROLL for (int i = 0; i < rows; i++) sums[i] = load(from + peer * team->stride + i * ROW_BYTES, bytes);
  for (peer = next_peer(team, peer); peer != team->rank; peer = next_peer(team, peer)) {
    cell theirs[ROWS];
    UNROLL for (int i = 0; i < rows; i++) theirs[i] = load(from + peer * team->stride + i * ROW_BYTES, bytes);
    UNROLL for (int i = 0; i < rows; i++) sums[i] = add(type, sums[i], theirs[i]);
  }
  do {
    UNROLL for (int i = 0; i < rows; i++) store(to + peer * team->stride + i * ROW_BYTES, bytes, sums[i]);
    peer = next_peer(team, peer);
  } while (peer != team->rank);
}

// reduce_share reduces the thread's share of the data, which the blocks of all ranks divide. One thread alone reads and
// writes each element, so it works in place too.
INLINE void reduce_share(const struct team *team, u64 from, u64 to, u64 bytes, enum type type, enum path path) {
  u32 blocks = BLOCKS * team->ranks;
  u32 block = BLOCK * team->ranks + team->rank;
  struct tiling t = tile(from, to, bytes, team->vectors);
  // Neighbouring tiles go to different blocks, so that even a few tiles keep all blocks busy.
  for (u32 number = THREAD / WARP * blocks + block; number < t.tiles; number += THREADS / WARP * blocks) {
    u64 offset = cell_offset(t, number);
    reduce(team, from + offset, to + offset, ROWS, CELL_BYTES, type, path);
  }
  u32 size = size_of(type);
  for (u64 byte = (block * THREADS + THREAD) * size; byte < t.loose; byte += blocks * THREADS * size) {
    u64 offset = loose_offset(t, byte);
    reduce(team, from + offset, to + offset, 1, size, type, path);
  }
}

INLINE void all_reduce(const struct team *team, u64 from, u64 to, u64 bytes, enum type type) {
  reduce_share(team, from, to, bytes, type, PEER_BY_PEER);
}

INLINE void multimem_all_reduce(const struct team *team, u64 from, u64 to, u64 bytes, enum type type) {
  reduce_share(team, from, to, bytes, type, MULTIMEM);
}

// ---- Alltoall

// alltoall stores each part of the rank's input in its peer's output. A part has the given bytes.
INLINE void alltoall(const struct team *team, u64 from, u64 to, u64 bytes, enum type type) {
  // These are the rank's own input, and its part of rank 0's output.
  from += team->rank * team->stride;
  to += team->rank * bytes;
  // All parts share one tiling, so each must begin as far into a cell as the first.
  struct tiling t = tile(from, to, bytes, team->vectors && bytes % CELL_BYTES == 0);
  u32 all_tiles = t.tiles * team->ranks;
  for (u32 number = THREAD / WARP * BLOCKS + BLOCK; number < all_tiles; number += THREADS / WARP * BLOCKS) {
    u32 peer = (number + team->rank) % team->ranks;
    u64 offset = cell_offset(t, number / team->ranks);
    cell rows[ROWS];
    UNROLL for (int i = 0; i < ROWS; i++) rows[i] = load(from + peer * bytes + offset + i * ROW_BYTES, CELL_BYTES);
    UNROLL for (int i = 0; i < ROWS; i++) store(to + peer * team->stride + offset + i * ROW_BYTES, CELL_BYTES, rows[i]);
  }
  u32 size = size_of(type);
  for (u64 byte = (BLOCK * THREADS + THREAD) * size; byte < t.loose; byte += BLOCKS * THREADS * size) {
    u64 offset = loose_offset(t, byte);
    // Each element is asked for before the last one is stored, which has to wait for its own.
    u32 peer = team->rank;
    cell element = load(from + peer * bytes + offset, size);
    for (u32 next = next_peer(team, peer); next != team->rank; next = next_peer(team, next)) {
      cell following = load(from + next * bytes + offset, size);
      store(to + peer * team->stride + offset, size, element);
      element = following;
      peer = next;
    }
    store(to + peer * team->stride + offset, size, element);
  }
}

// ---- The kernels
//
// Each list calls X(name, work, type) for its kernels. Entry in direct.go makes up the same names. The team says
// whether a kernel uses vectors.

#define PEER_KERNELS(X)                     \
  X(all_reduce_int8, all_reduce, INT8)      \
  X(all_reduce_int32, all_reduce, INT32)    \
  X(all_reduce_int64, all_reduce, INT64)    \
  X(all_reduce_float16, all_reduce, HALF)   \
  X(all_reduce_float32, all_reduce, FLOAT)  \
  X(all_reduce_float64, all_reduce, DOUBLE) \
  X(alltoall_int8, alltoall, INT8)          \
  X(alltoall_int16, alltoall, INT16)        \
  X(alltoall_int32, alltoall, INT32)        \
  X(alltoall_int64, alltoall, INT64)

#define MULTIMEM_KERNELS(X)                        \
  X(multimem_float32, multimem_all_reduce, FLOAT)  \
  X(multimem_float64, multimem_all_reduce, DOUBLE)

// KERNELS is defined as one of the lists, or for the stand-in driver as both.
KERNELS(COLLECTIVE)
