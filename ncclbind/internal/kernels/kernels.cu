// The kernels that write and check the validation pattern. They are plain C,
// so that the tests' stand-in driver can run this same source on the CPU.
//
// A stream repeats each line of its tile many times, with the words in another order (see bench/pattern/tile.go). So a
// block takes a column: the repeats of one line. It computes the line once, into shared memory. Then each thread goes
// down the column, at one word of the device's memory in every repeat.

// On the CPU one thread does all the work of a block, and the stand-in driver sets BLOCK for each block in turn.
#ifdef __CUDA__
#define INLINE static __attribute__((device, always_inline)) inline
#define KERNEL extern "C" __attribute__((global, launch_bounds(BLOCK_THREADS, 2)))
#define BLOCK __nvvm_read_ptx_sreg_ctaid_x()
#define EACH_THREAD(thread) for (u32 thread = __nvvm_read_ptx_sreg_tid_x(), once = 1; once; once = 0)
#define BARRIER() __syncthreads()
#define ATOMIC_ADD(p, v) __nvvm_atom_add_gen_ll((long long *)(p), v)
#define ATOMIC_MAX(p, v) __nvvm_atom_max_gen_ull(p, v)
#define READ_ONCE(word, at) asm volatile("ld.global.cs.u64 %0, [%1];" : "=l"(word) : "l"(at)) // spares the caches
#define GLOBAL __attribute__((address_space(1)))
#define SHARED __attribute__((shared))
#define PRAGMA(text) _Pragma(#text)
#else
#define INLINE static inline
#define KERNEL static
static __thread unsigned BLOCK;
#define EACH_THREAD(thread) for (u32 thread = 0; thread < BLOCK_THREADS; thread++)
#define BARRIER()
#define ATOMIC_ADD(p, v) (*(p) += (v))
#define ATOMIC_MAX(p, v) (*(p) = *(p) > (v) ? *(p) : (v))
#define READ_ONCE(word, at) ((word) = *(u64 *)(at))
#define GLOBAL
#define SHARED __thread
#define PRAGMA(text)
#endif

#include "pattern.h"

// Each warp takes an aligned stretch of memory. A line may begin anywhere, so a block has one warp more than it fills.
enum { WARP = 32, BLOCK_THREADS = LINE_WORDS + WARP };

// A checking thread reads this many words before it looks at any, which keeps the memory busy.
enum { READ_AHEAD = 8 };

// Laid out like Task in kernels.go.
struct task {
  struct stream stream;
  u64 address, count, rows, first, stride, flip, position, tally;
  u32 columns, blocks;
};

// A bundle is tasks that share a launch. Each has the next so many blocks of the grid.
enum { BUNDLE_TASKS = 8 };
struct bundle {
  struct task tasks[BUNDLE_TASKS];
};

// A column is the lines of a task's row that are repeats of one line of a tile. They lie TILE_BYTES apart.
struct column {
  u64 begin, end; // the addresses of the whole row
  u64 position;   // of the row's first element, among all the elements that share the tally
  u64 line;       // the number of the column's first line, within the stream
  u64 address;    // of the first line, which may begin before the row
  u32 lines;      // how many the column has, if any
};

INLINE u32 lesser(u32 a, u32 b) { return a < b ? a : b; }

// column_of gives the column of one of a task's blocks. A row's first TILE_LINES columns begin with its first lines.
// Each further TILE_LINES begin in the first repeat of the next tile.
INLINE struct column column_of(const struct task *t, u32 block) {
  u32 row = block / t->columns, number = block % t->columns, later_tiles = number / TILE_LINES;
  u64 bytes = t->count * t->stream.size, start = (t->first + row * t->stride) * t->stream.size;
  u64 first_line = start / LINE_BYTES, last_line = first_line + (start % LINE_BYTES + bytes - 1) / LINE_BYTES;
  struct column c;
  c.begin = t->address + row * bytes;
  c.end = c.begin + bytes;
  c.position = t->position + row * t->count;
  c.line = first_line + number % TILE_LINES;
  if (later_tiles > 0) c.line += ((u64)later_tiles * REPEATS - repeat_of(c.line)) * TILE_LINES;
  c.address = c.begin + (c.line * LINE_BYTES - start);
  c.lines = c.line > last_line ? 0 : lesser(REPEATS - repeat_of(c.line), (last_line - c.line) / TILE_LINES + 1);
  return c;
}

// skew_of tells by how many bits the column's lines lie past a boundary of words. A word of memory then holds the end
// of one word of a line, and the start of the next.
INLINE u32 skew_of(const struct column *c) { return c->address % WORD_BYTES * 8; }

// line_words has the words of the line that the block's column repeats. Each is rotated by the column's skew, so that
// its bytes are where they lie in a word of memory.
static SHARED u64 line_words[LINE_WORDS];

// compute_word gives line_words the word that the column's first line has at a place, unless no thread will need it.
INLINE void compute_word(const struct stream *s, const struct column *c, u32 place) {
  u64 at = c->address + WORD_BYTES * place;
  int is_in_row = at + WORD_BYTES > c->begin && at < c->end;
  if (place >= LINE_WORDS || (c->lines == 1 && !is_in_row)) return;
  u32 source = source_word(s, repeat_of(c->line), place);
  u64 bits = tile_word(s, c->line, source);
  // clang 14 compiles the usual form of a rotation wrongly for the GPU: it drops the modulo of the amount.
  line_words[source] = (bits << skew_of(c)) + (bits >> 1 >> (63 - skew_of(c)));
}

// wanted_at gives the right bits for the word of memory in which the word at a place of the column's given line begins.
INLINE u64 wanted_at(const struct stream *s, const struct column *c, u32 line, u32 place) {
  u32 repeat = repeat_of(c->line) + line;
  u64 own_bits = ~0ull << skew_of(c);
  return (line_words[source_word(s, repeat, place)] & own_bits) |
         (line_words[source_word(s, repeat, place - 1)] & ~own_bits);
}

// A track is one thread's way down a column. It has the words of memory at one place of the lines from..to-1, which are
// those that lie wholly within both the line and the row.
struct track {
  u64 address; // of the word in the column's first line
  u32 place, from, to;
};

// address_in gives the address of the track's word in one of the column's lines.
INLINE u64 address_in(const struct track *t, u32 line) { return t->address + (u64)line * TILE_BYTES; }

// track_of gives the track of one of a block's threads.
INLINE struct track track_of(const struct column *c, u32 thread) {
  u32 lead = c->address % (WARP * WORD_BYTES);
  struct track t = {c->address - lead + WORD_BYTES * thread, thread - lead / WORD_BYTES, 0, 0};
  if (t.address < c->address || t.place >= LINE_WORDS) return t;
  t.from = t.address < c->begin;
  t.to = c->lines - (address_in(&t, c->lines - 1) + WORD_BYTES > c->end);
  return t;
}

// A part is some bytes of one word of memory, in one of a column's lines.
struct part {
  u64 address; // of the word
  u32 line, place;
  u32 from, to; // it has the word's bytes from..to-1
};

// edge_of gives a thread what the tracks leave of a column: the bytes before a line's first whole word, or those after
// its last. A block has two threads for each line. The part is empty where the data is aligned.
INLINE struct part edge_of(const struct column *c, u32 thread) {
  struct part p = {0, thread / 2, 0, 0, 0};
  if (p.line >= c->lines) return p;
  u64 line_begin = c->address + (u64)p.line * TILE_BYTES, line_end = line_begin + LINE_BYTES;
  u64 begin = line_begin > c->begin ? line_begin : c->begin, end = line_end < c->end ? line_end : c->end;
  int is_head = thread % 2 == 0;
  p.address = (is_head ? begin : end) & -(u64)WORD_BYTES;
  p.place = (p.address + WORD_BYTES - 1 - line_begin) / WORD_BYTES;
  // Where both ends lie within one word, the head has all the bytes.
  if (is_head == (p.address < begin)) {
    p.from = is_head ? begin - p.address : 0;
    p.to = lesser(end - p.address, WORD_BYTES);
  }
  return p;
}

// fill_share writes a thread's share of a column, with the task's bits of flip inverted. An edge is written along with
// its line, so that the cache can join the two: memory is slow to take a few bytes alone.
INLINE void fill_share(const struct task *task, const struct column *c, u32 thread) {
  const struct stream *s = &task->stream;
  struct track t = track_of(c, thread);
  struct part edge = edge_of(c, thread);
  PRAGMA(unroll 1)
  for (u32 line = 0; line < c->lines; line++) {
    if (line >= t.from && line < t.to) {
      *(GLOBAL u64 *)address_in(&t, line) = wanted_at(s, c, line, t.place) ^ task->flip;
    }
    if (line != edge.line) continue;
    u64 bits = wanted_at(s, c, line, edge.place) ^ task->flip;
    PRAGMA(unroll 1)
    for (u32 byte = edge.from; byte < edge.to; byte++) ((GLOBAL unsigned char *)edge.address)[byte] = bits >> 8 * byte;
  }
}

// The findings are what one thread has found: how many elements are wrong, the position and the bits of the first of
// them, and the thread's share of the digest.
struct findings {
  u64 wrong, first, got, digest;
};

// inspect goes through the elements of a part. It counts the wrong ones or, where the stream has no right values, adds
// them all to the digest.
INLINE void inspect(const struct stream *s, const struct column *c, struct part p, struct findings *f) {
  if (p.from == p.to) return;
  u64 found = *(GLOBAL u64 *)p.address, wanted = wanted_at(s, c, p.line, p.place);
  PRAGMA(unroll 1)
  for (u32 byte = p.from; byte < p.to; byte += s->size) {
    u64 position = c->position + elements_in(s, p.address + byte - c->begin);
    u64 got = found >> 8 * byte & mask_of(s);
    if (s->kind == ORDER_DEPENDENT) {
      f->digest += digest(position, got);
    } else if (!accepts(s, wanted >> 8 * byte & mask_of(s), got)) {
      f->wrong++;
      if (position > f->first) continue;
      f->first = position;
      f->got = got;
    }
  }
}

// are_surely_right compares the next READ_AHEAD words of a track, from the line first on, and up to the line last.
//
// If all of a word's elements are right, then found - wanted + tolerance is from 0 to twice the tolerance in each, and
// none borrows from the next. Adding the headroom then sets no element's top bit. With no tolerance, that is equality.
INLINE int are_surely_right(const struct stream *s, const struct column *c, const struct track *t, u32 first,
                            u32 last) {
  u64 ones = lowest_bits_of(s), tops = ones << (8 * s->size - 1);
  u64 tolerance = ones * s->tolerance, headroom = tops - ones - 2 * tolerance;
  u64 found[READ_AHEAD], doubts = 0;
  PRAGMA(unroll)
  for (u32 i = 0; i < READ_AHEAD; i++) READ_ONCE(found[i], address_in(t, lesser(first + i, last)));
  PRAGMA(unroll)
  for (u32 i = 0; i < READ_AHEAD; i++) {
    u64 wanted = wanted_at(s, c, lesser(first + i, last), t->place);
    u64 distance = found[i] - wanted + tolerance;
    doubts |= (found[i] ^ wanted) | distance | (distance + headroom);
  }
  return (doubts & tops) == 0;
}

// The words of a tally, which is laid out like Tally in kernels.go.
enum { TALLY_WRONG, TALLY_FIRST, TALLY_DIGEST, TALLY_GOT };

// report adds one thread's findings to a tally.
INLINE void report(u64 *tally, const struct findings *f) {
  if (f->digest) ATOMIC_ADD(tally + TALLY_DIGEST, f->digest);
  if (f->wrong == 0) return;
  ATOMIC_ADD(tally + TALLY_WRONG, f->wrong);
  // The greatest complement is the least position, and lets the tally start at zero.
  u64 order = ~f->first;
  ATOMIC_MAX(tally + TALLY_FIRST, order);
  // The buffer may be used again before the host looks, so the tally keeps the wrong element's bits. Each of four
  // words has 16 of them below the order, so that the maximum keeps the bits of the first wrong element.
  for (int i = 0; i < 4; i++) ATOMIC_MAX(tally + TALLY_GOT + i, order << 16 | (f->got >> 16 * i & 0xffff));
}

// check_share checks a thread's share of a column. It goes by whole words until it is in doubt, and from there on by
// elements.
INLINE void check_share(const struct task *task, const struct column *c, u32 thread) {
  const struct stream *s = &task->stream;
  struct track t = track_of(c, thread);
  u32 line = t.from;
  PRAGMA(unroll 1)
  for (; line < t.to && s->kind != ORDER_DEPENDENT; line += READ_AHEAD) {
    if (!are_surely_right(s, c, &t, line, t.to - 1)) break;
  }
  struct findings f = {0, ~0ull, 0, 0};
  PRAGMA(unroll 1)
  for (; line < t.to; line++) inspect(s, c, (struct part){address_in(&t, line), line, t.place, 0, WORD_BYTES}, &f);
  inspect(s, c, edge_of(c, thread), &f);
  report((u64 *)task->tally, &f);
}

// The values of the parameter action.
enum { FILLING, CHECKING };

// visit finds the block's task and column, and fills or checks the column.
INLINE void visit(const struct bundle *b, int action) {
  u32 block = BLOCK, number = 0;
  PRAGMA(unroll 1)
  while (block >= b->tasks[number].blocks) block -= b->tasks[number++].blocks;
  const struct task *task = &b->tasks[number];
  struct column c = column_of(task, block);
  if (c.lines == 0) return;
  EACH_THREAD(thread) compute_word(&task->stream, &c, thread);
  BARRIER();
  EACH_THREAD(thread) {
    if (action == FILLING) fill_share(task, &c, thread);
    else check_share(task, &c, thread);
  }
}

KERNEL void fill(struct bundle b) { visit(&b, FILLING); }
KERNEL void check(struct bundle b) { visit(&b, CHECKING); }
