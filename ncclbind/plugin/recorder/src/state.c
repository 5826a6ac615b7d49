// The state: a table of the communicators and their links, with the heartbeat. The writer's thread makes it anew many
// times a second, under the lock, while the callbacks go on.
#include "recorder.h"
#include <string.h>

// A kernel has ended if all its channels that began have ended, and nothing has happened for this long. That closes
// the last operations of a communicator when NCCL reports fewer channels for them than it planned.
#define QUIET_AFTER (500 * MILLISECOND)

// A survey is what a walk over the ring finds for one communicator.
typedef struct {
  uint64_t ended_kernels;
  uint64_t oldest, oldest_kernel;
  bool on_gpu; // a channel has begun and not ended
} survey;

// comes_first reports whether an open operation is ahead of the oldest so far. Kernels run in the order of their
// numbers, and operations that have none yet come after them.
static bool comes_first(uint64_t number, uint64_t kernel, const survey *s) {
  return kernel < s->oldest_kernel || (kernel == s->oldest_kernel && number < s->oldest);
}

// walk surveys the operations from number first on, and gives the lowest number that may still be open.
static uint64_t walk(recorder *r, uint64_t first, survey surveys[MOST_COMMS]) {
  uint64_t taken = GET(*r->taken), first_open = taken;
  uint64_t count = taken - first < r->header.slots ? taken - first : r->header.slots;
  for (uint64_t place = first; place < first + count; place++) {
    op *o = &r->ops[place % r->header.slots];
    uint64_t number = GET(o->number);
    // Another thread has the place's number, and is about to fill the slot or to pass it over.
    if (number < place || !nb_find_op(r, number)) {
      first_open = place < first_open && taken - place < MOST_COMMS ? place : first_open;
    }
    comm *c = nb_find_op(r, number) ? comm_of(r, GET(o->comm)) : NULL;
    if (!c || !nb_is_open(o, ended_kernels(c))) {
      continue;
    }
    // A call that is launched with no plan, while a later one has its plan, will never get one.
    bool awaits_plan = !GET(o->planned) && GET(o->stage) == LAUNCHED;
    if (awaits_plan && GET(slot_of(r, number)->call.group) < GET(c->planned_group)) {
      nb_hide(r, o, number);
      continue;
    }
    survey *s = &surveys[c - r->comms];
    s->on_gpu |= GET(o->channels_begun) > GET(o->channels_ended);
    uint64_t kernel = GET(o->kernel) ? GET(o->kernel) : UINT64_MAX;
    if (nb_is_open(o, s->ended_kernels) && comes_first(number, kernel, s)) {
      s->oldest = number;
      s->oldest_kernel = kernel;
    }
    if (number < first_open && !c->closed) {
      first_open = number;
    }
  }
  return first_open;
}

// survey_comms finds each communicator's oldest open operation, and gives the number from which to look next time.
static uint64_t survey_comms(recorder *r, uint64_t first, uint64_t time, survey surveys[MOST_COMMS]) {
  for (int i = 0; i < MOST_COMMS && r->comms[i].id; i++) {
    surveys[i] = (survey){.ended_kernels = ended_kernels(&r->comms[i]), .oldest = NO_OP, .oldest_kernel = UINT64_MAX};
  }
  uint64_t first_open = walk(r, first, surveys);
  bool some_ended = false;
  for (int i = 0; i < MOST_COMMS && r->comms[i].id; i++) {
    survey *s = &surveys[i];
    uint64_t begun = GET(r->comms[i].begun_kernel);
    if (s->oldest_kernel <= begun && !s->on_gpu && GET(r->comms[i].progress) + QUIET_AFTER < time) {
      *s = (survey){.ended_kernels = begun, .oldest = NO_OP, .oldest_kernel = UINT64_MAX};
      some_ended = true;
    }
  }
  if (some_ended) {
    walk(r, first, surveys);
  }
  return first_open;
}

static void fill_comm(recorder *r, comm *c, const survey *s, file_comm *entry) {
  *entry = (file_comm){
      .id = c->id,
      .rank = c->rank,
      .size = c->size,
      .nodes = c->nodes,
      .hash = c->hash,
      .created = c->created,
      .closed = c->closed,
      .last_call = GET(c->last_call),
      .progress = GET(c->progress),
      .collectives = GET(c->collectives),
      .finished = GET(c->finished),
      .transfers = GET(c->transfers),
      .captures = GET(c->captures),
      .replayed = GET(c->replayed),
      .ended_kernels = s->ended_kernels,
      .blind = GET(r->blind) != FOLLOWED ? GET(r->blind) : GET(c->blind),
      .may_still_run = GET(c->may_still_run),
      .miscounted = GET(c->miscounted),
  };
  memcpy(entry->name, c->name, sizeof entry->name);
  if (s->oldest != NO_OP) {
    entry->oldest_number = s->oldest;
    copy_words(&entry->oldest, slot_of(r, s->oldest), sizeof(file_slot));
  }
}

// nb_make_state fills an area with the next state, and gives its size. The area holds the last state, or zeros.
// No operation before first_open is open, and that is brought up to date.
size_t nb_make_state(recorder *r, file_state *state, uint64_t *first_open) {
  *state = (file_state){.serial = state->serial + 1, .alive = now(r), .lost_comms = r->lost_comms};
  state->exited = r->exited;
  state->exit_code = r->exit_code;
  state->shares_ranks = GET(r->shares_ranks);

  survey surveys[MOST_COMMS];
  *first_open = survey_comms(r, *first_open, state->alive, surveys);
  file_comm *comms = (file_comm *)(state + 1);
  for (uint32_t i = 0; i < MOST_COMMS && r->comms[i].id; i++) {
    fill_comm(r, &r->comms[i], &surveys[i], &comms[state->comms++]);
  }
  file_link *links = (file_link *)(comms + state->comms);
  state->links = nb_read_links(r, links);
  // A reader adds the operations from number taken on to the counts above, so it is read after them.
  state->taken = GET(*r->taken);
  state->operations = state->taken - GET(r->skipped_slots);
  state->lost_events = GET(r->lost_events);
  state->relayed = GET(r->relayed);

  size_t bytes = (size_t)((char *)(links + state->links) - (char *)state);
  state->seal = check_of(0, state, bytes);
  return bytes;
}
