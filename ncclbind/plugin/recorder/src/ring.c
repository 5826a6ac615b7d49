// The ring of operations. Operation n has slot n modulo the ring's length, and its stages are written there as they
// begin. A slot whose operation is still open is passed over, so that a hang's evidence outlasts other work.
#include "recorder.h"

// A communicator keeps at most this part of the ring.
enum { KEPT_SHARE = 16 };

enum { PREFETCH_AHEAD = 2 };

// The number of an op whose slot is being taken by some thread.
#define BEING_TAKEN (NO_OP - 1)

// nb_write_part writes one part of a slot. Its seal says first whose part it is becoming, and last that it is whole,
// so a process that is killed in between leaves a part that is simply not there.
void nb_write_part(recorder *r, uint64_t number, size_t offset, const void *part, size_t bytes) {
  uint64_t index = number % r->header.slots;
  uint64_t lap = number / r->header.slots + 1;
  word *to = (word *)((char *)&r->ring[index] + offset);
  SET(to[0], lap << 32);
  copy_words(to + 1, (const word *)part + 1, bytes - sizeof(word));
  SET(to[0], lap << 32 | check_of(number * sizeof(file_slot) + offset, part, bytes));
  if (r->header.copied) {
    SET(r->changed_blocks[index / BLOCK_SLOTS], 1);
  }
}

// nb_reach records that an operation has begun a stage from CONNECTING to RUNNING, unless it is already further.
void nb_reach(recorder *r, op *o, uint64_t number, uint8_t stage, uint64_t time) {
  uint8_t was;
  do {
    was = GET(o->stage);
    if (was >= stage) {
      return;
    }
  } while (!SWAP(o->stage, was, stage));
  stage_part part = {.time = time};
  size_t offset = offsetof(file_slot, connecting) + (stage - CONNECTING) * sizeof part;
  nb_write_part(r, number, offset, &part, sizeof part);
}

// nb_find_op gives an operation, or null if its slot was used again.
op *nb_find_op(recorder *r, uint64_t number) {
  op *o = &r->ops[number % r->header.slots];
  return number < BEING_TAKEN && GET(o->number) == number ? o : NULL;
}

// nb_is_open reports whether an operation is known to be unfinished.
bool nb_is_open(const op *o, uint64_t ended_kernels) {
  uint8_t stage = GET(o->stage);
  uint64_t kernel = GET(o->kernel);
  if (stage < LAUNCHED) {
    return true;
  }
  return stage < DONE && GET(o->followed) && (kernel == 0 || kernel > ended_kernels);
}

// keep reports whether the ring must pass over an operation. Those that the ring comes to first are the oldest.
static bool keep(recorder *r, op *o) {
  // Most operations are settled without the communicator's counts, which are in another thread's cache.
  comm *c = nb_is_open(o, 0) ? comm_of(r, GET(o->comm)) : NULL;
  if (!c || GET(c->closed) || !nb_is_open(o, ended_kernels(c))) {
    return false;
  }
  if (!GET(o->kept) && GET(c->kept) < r->header.slots / KEPT_SHARE) {
    SET(o->kept, true);
    ADD(c->kept, 1);
  }
  return GET(o->kept);
}

// take_slot gives the next number whose slot is free, and marks the slot as BEING_TAKEN.
static uint64_t take_slot(recorder *r) {
  for (uint32_t passed = 0;; passed++) {
    uint64_t number = ADD(*r->taken, 1);
    op *o = &r->ops[number % r->header.slots];
    uint64_t holder = GET(o->number);
    // A holder above the number means that this thread was not run for a whole lap.
    bool usable = holder == NO_OP || (holder < number && (passed > r->header.slots / 2 || !keep(r, o)));
    if (usable && SWAP(o->number, holder, BEING_TAKEN)) {
      comm *keeper = GET(o->kept) ? comm_of(r, GET(o->comm)) : NULL;
      if (keeper) {
        ADD(keeper->kept, -1);
      }
      return number;
    }
    ADD(r->skipped_slots, 1);
  }
}

// prefetch brings a slot into the cache, which it has left since the last lap.
static void prefetch(recorder *r, uint64_t number) {
  file_slot *slot = slot_of(r, number);
  __builtin_prefetch(&r->ops[slot - r->ring], 1);
  __builtin_prefetch(&slot->call, 1);
  __builtin_prefetch(&slot->connecting, 1);
  __builtin_prefetch(&slot->plan, 1);
}

// nb_add_op puts a call in the ring, and gives its number. A call whose group is NO_OP begins one with that number.
uint64_t nb_add_op(recorder *r, call_part *call, uint64_t previous) {
  uint64_t number = take_slot(r);
  prefetch(r, number + PREFETCH_AHEAD);
  if (call->group == NO_OP) {
    call->group = number;
  }
  op fresh = {.previous = previous, .gpu_start = UINT64_MAX, .comm = call->comm};
  fresh.followed = call->blind == FOLLOWED && !call->captured;
  if (call->seq != NO_SEQ && !call->replay) {
    fresh.finishes = call->seq + 1;
  }
  op *o = &r->ops[number % r->header.slots];
  copy_words(&o->previous, &fresh.previous, sizeof fresh - offsetof(op, previous));
  nb_write_part(r, number, offsetof(file_slot, call), call, sizeof *call);
  SET(o->number, number);
  return number;
}
