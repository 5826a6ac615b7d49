// The validation pattern, as the GPU computes it. bench/pattern's value.go and tile.go are its
// twins and explain each step; a test holds them to the same bits.

typedef unsigned int u32;
typedef unsigned long long u64;

// The numbers of pattern's kinds, of elem.Class, and of the rank of a reduction's result.
enum { RAW, WRAP_SUM, BOUNDED_SUM, PRODUCT, EXTREME, ORDER_DEPENDENT };
enum { UNSIGNED, SIGNED, FLOAT };
enum { RESULT = -1 };

// The shape of a tile, and how often a stream repeats it.
enum { WORD_BYTES = 8, LINE_WORDS = 512, TILE_LINES = 256, REPEATS = 256 };
enum { LINE_BYTES = WORD_BYTES * LINE_WORDS, TILE_BYTES = LINE_BYTES * TILE_LINES };

// Laid out like pattern.Stream.
struct stream {
  u64 seed, int_factor;
  double factor;
  u32 kind, size, type_class;
  float rebias;
  u32 narrow, ranks;
  int rank;
  u32 window, range, shift, divisor, lowest, tolerance, inexact;
};

// mix64 and mix32 are hashes.
INLINE u64 mix64(u64 x) {
  x = (x ^ x >> 32) * 0xd6e8feb86659fd93ull;
  x = (x ^ x >> 32) * 0xd6e8feb86659fd93ull;
  return x ^ x >> 32;
}

INLINE u32 mix32(u32 x) {
  x = (x ^ x >> 16) * 0x7feb352du;
  return (x ^ x >> 15) * 0x846ca68bu;
}

// below scales 32 random bits to a number under n.
INLINE u32 below(u32 random, u32 n) { return (u32)((u64)random * n >> 32); }

// mask_of has all of an element's bits set.
INLINE u64 mask_of(const struct stream *s) { return ~0ull >> (64 - 8 * s->size); }

// lowest_bits_of has the lowest bit of each element of a word.
INLINE u64 lowest_bits_of(const struct stream *s) {
  return s->size == 1 ? 0x0101010101010101 : s->size == 2 ? 0x0001000100010001 : s->size == 4 ? 0x100000001 : 1;
}

// elements_in divides a number of bytes by the size of an element, which is 1, 2, 4 or 8.
INLINE u64 elements_in(const struct stream *s, u64 bytes) { return bytes >> (s->size / 2 - s->size / 8); }

// encode gives the bits of a float: value times the stream's factor and a scale of 1, 2, 4 or 8, with either sign, that
// the hash picks.
INLINE u64 encode(const struct stream *s, int value, u32 hash) {
  union { u32 bits; float f; } scale = {(hash & 0x81800000u) + 0x3f800000u}, wide;
  if (s->size == 8) {
    union { double f; u64 bits; } d = {(double)value * scale.f * s->factor};
    return d.bits;
  }
  wide.f = (float)value * scale.f * (float)s->factor * s->rebias;
  return (wide.bits & 0x7fffffffu) >> s->narrow | wide.bits >> 31 << (8 * s->size - 1);
}

// even is a random even number for one element and rank.
INLINE u64 even(u64 spread, u32 rank) { return mix64(spread + rank * 0xc2b2ae3d27d4eb4full) << 1; }

// wrap_sum is a term of an integer sum. The terms are odd differences of neighbours, so the sum telescopes.
INLINE u64 wrap_sum(const struct stream *s, u64 spread) {
  u32 from = s->rank == RESULT ? 0 : s->rank, terms = s->rank == RESULT ? s->ranks : 1;
  return (even(spread, from + terms) - even(spread, from) + terms) * s->int_factor;
}

// step is the random number below the stream's range whose differences make the terms of a bounded sum.
INLINE u32 step(const struct stream *s, u32 hash, u32 place) {
  u32 x = hash + place * 0x9e3779b9u;
  return x * x >> 1 >> s->shift;
}

// bounded_sum is a term of a sum that neither rounds nor overflows. Only the ranks within the window add to an element.
INLINE u64 bounded_sum(const struct stream *s, u32 hash, u32 place) {
  u32 from = s->rank == RESULT ? 0 : place, terms = s->rank == RESULT ? s->window : 1;
  u32 value = terms * s->range + step(s, hash, from + terms) - step(s, hash, from);
  if (from >= s->window) value = 0;
  if (s->type_class == FLOAT) return encode(s, (int)value, hash);
  if (s->divisor != 1) value /= s->divisor;
  return s->type_class == SIGNED && hash >> 31 ? -(u64)value : value;
}

// product has a random factor on the leading rank, a 3 on the next, and -1 on all others.
INLINE u64 product(const struct stream *s, u64 spread, u32 hash, u32 place) {
  int random = s->rank == RESULT || place == 0;
  int factor = random ? 1 : place == 1 ? 3 : -1;
  if (s->rank == RESULT && s->ranks > 1) factor = s->ranks & 1 ? -3 : 3;
  if (s->type_class == FLOAT) {
    return encode(s, random ? factor * (int)(1 + below(mix32(hash), s->range)) : factor, random ? hash : 0);
  }
  return (u64)(long long)factor * (random ? mix64(spread) | 1 : 1);
}

// extreme is an input of max or min. The leading rank wins outright.
INLINE u64 extreme(const struct stream *s, u32 hash, u32 place) {
  u32 value = 1 + below(mix32(hash), s->range);
  if (s->rank != RESULT && place != 0) value = below(mix32(hash + place), value);
  if (s->lowest) value = s->range - value;
  if (s->type_class != UNSIGNED) value -= s->range / 2 + (s->range & 1);
  if (s->type_class == FLOAT) return encode(s, (int)value, hash & 0x7fffffffu);
  return s->size == 8 ? (u64)value << 32 : value;
}

// order_dependent is a float of any sign and fraction, with one of four exponents.
INLINE u64 order_dependent(const struct stream *s, u64 random) {
  return ((random & ((4ull << s->shift) - 1)) + ((u64)s->range << s->shift)) | random >> 63 << (8 * s->size - 1);
}

// digest is what one element adds to the hash of a sequence.
INLINE u64 digest(u64 position, u64 bits) { return mix64((position + 1) * 0x9e3779b97f4a7c15ull + bits); }

// element computes the bits of element i, in a tile's first repeat. Each element has a leading rank, and place is the
// distance of the stream's rank from it.
INLINE u64 element(const struct stream *s, u64 i) {
  u64 spread = i * 0x9e3779b97f4a7c15ull + s->seed;
  u32 hash = mix32((u32)(spread >> 32));
  u32 place = (u32)s->rank - below((u32)(spread >> 32), s->ranks);
  if ((int)place < 0) place += s->ranks;
  switch (s->kind) {
  case WRAP_SUM: return wrap_sum(s, spread) & mask_of(s);
  case BOUNDED_SUM: return bounded_sum(s, hash, place) & mask_of(s);
  case PRODUCT: return product(s, spread, hash, place) & mask_of(s);
  case EXTREME: return extreme(s, hash, place) & mask_of(s);
  case ORDER_DEPENDENT: return order_dependent(s, mix64(spread));
  }
  return s->size == 8 ? mix64(spread) : hash >> (32 - 8 * s->size);
}

// repeat_of tells which repeat of its tile a line of the stream belongs to.
INLINE u32 repeat_of(u64 line) { return (u32)line / TILE_LINES % REPEATS; }

// source_word tells which word of a tile's line stands at a place of that line in a repeat.
INLINE u32 source_word(const struct stream *s, u32 repeat, u32 place) {
  return (place + repeat * (2 * place + ((u32)s->seed | 1))) % LINE_WORDS;
}

// tile_word computes a word of the tile's line that a line of the stream repeats.
INLINE u64 tile_word(const struct stream *s, u64 line, u32 word) {
  u64 i = elements_in(s, (line - repeat_of(line) * TILE_LINES) * LINE_BYTES + word * WORD_BYTES), bits = 0;
  PRAGMA(unroll 1)
  for (u32 byte = 0; byte < WORD_BYTES; byte += s->size) bits |= element(s, i++) << 8 * byte;
  return bits;
}

// accepts reports whether got is a right value for an element that should be want.
INLINE int accepts(const struct stream *s, u64 want, u64 got) {
  if (want == got || !s->inexact) return want == got;
  u64 sign = 1ull << (8 * s->size - 1);
  u64 a = want & ~sign, b = got & ~sign;
  return ((want ^ got) & sign ? a + b : a > b ? a - b : b - a) <= s->tolerance;
}
