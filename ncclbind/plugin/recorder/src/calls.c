// An operation from its call to its launch. NCCL tells of these stages for a whole group or kernel, so each
// communicator keeps a list of its calls in the latest group. NCCL lets only one thread at a time call a communicator.
#include "recorder.h"
#include <string.h>

// NCCL's names, in the order of the format's codes from 1 on.
static const char *const VERB_NAMES[] = {"AllReduce", "AllGather", "ReduceScatter", "Broadcast", "Reduce", "Send",
                                         "Recv",      "AlltoAll",  "Gather",        "Scatter",   NULL};
static const char *const TYPE_NAMES[] = {
    "ncclFloat32", "ncclBfloat16", "ncclFloat16", "ncclInt8",       "ncclUint8",      "ncclInt32", "ncclUint32",
    "ncclInt64",   "ncclUint64",   "ncclFloat64", "ncclFloat8e4m3", "ncclFloat8e5m2", NULL};

// nb_code_of gives a name's place in a list, from 1, or 0 if it is not there.
uint8_t nb_code_of(const char *const names[], const char *name) {
  for (uint8_t i = 0; name && names[i]; i++) {
    if (strcmp(names[i], name) == 0) {
      return i + 1;
    }
  }
  return 0;
}

// nb_describe begins the record of a call.
call_part nb_describe(const char *verb, const char *type, size_t count, int root) {
  // NCCL has a name for every type but this one.
  if (type && strcmp(type, "Unknown") == 0) {
    type = "ncclUint8";
  }
  call_part call = {.count = count, .seq = NO_SEQ, .group = NO_OP, .root = NO_RANK};
  call.verb = nb_code_of(VERB_NAMES, verb);
  call.type = nb_code_of(TYPE_NAMES, type);
  if (call.verb == VERB_BROADCAST || call.verb == VERB_REDUCE || call.verb >= VERB_GATHER) {
    call.root = root;
  }
  return call;
}

// nb_blindness says why a communicator's next operation is not followed on the GPU. Once any operation has gone without
// kernel events, NCCL's count of them is behind the GPU's, and later ones would look finished too soon. So they are
// never asked for or trusted again.
uint8_t nb_blindness(recorder *r, comm *c) {
  int mask = GET(*c->mask);
  if (!(mask & EVENT_CHANNEL) && GET(r->blind) == FOLLOWED) {
    SWAP(r->blind, FOLLOWED, BLIND_OVERRIDDEN);
  }
  uint8_t blind = GET(r->blind);
  if (blind != FOLLOWED && blind != BLIND_OVERRIDDEN && (mask & EVENT_CHANNEL)) {
    __atomic_fetch_and(c->mask, ~EVENT_CHANNEL, __ATOMIC_ACQ_REL);
  }
  return blind == FOLLOWED ? GET(c->blind) : blind;
}

// nb_hide records that NCCL has run an operation, or dropped it, without showing how.
void nb_hide(recorder *r, op *o, uint64_t number) {
  plan_part plan = {.seq = NO_SEQ, .peer = NO_RANK, .flags = BLIND_HIDDEN << PLAN_BLIND_SHIFT};
  SET(o->hidden, true);
  SET(o->followed, false);
  nb_write_part(r, number, offsetof(file_slot, plan), &plan, sizeof plan);
  nb_reach(r, o, number, LAUNCHED, now(r));
}

// advance moves a communicator's calls in its latest group on to a stage.
static void advance(recorder *r, comm *c, uint8_t stage, uint64_t time) {
  uint64_t number = GET(c->last_of_group);
  // The calls move together, so one that is there already ends the walk.
  for (op *o; (o = nb_find_op(r, number)) && GET(o->stage) < stage; number = GET(o->previous)) {
    nb_reach(r, o, number, stage, time);
  }
}

// settle hides the calls of a communicator's latest group that have no plan, once NCCL is known to have launched them.
// Where there are graphs, a launched call's plan may come later, from CUDA's thread; state.c hides those that get none.
static void settle(recorder *r, comm *c) {
  SET(c->settled, true);
  uint64_t number = GET(c->last_of_group);
  for (op *o; (o = nb_find_op(r, number)); number = GET(o->previous)) {
    if (!GET(o->planned) && (GET(o->stage) < LAUNCHED || GET(r->captures_made) == 0)) {
      nb_hide(r, o, number);
      // Without this, a communicator that shows no launch at all would seem to be connecting after each call.
      SWAP(c->blocking, MAY_BLOCK, BLOCKS);
    }
  }
}

void *nb_begin_group(recorder *r, comm *c) {
  SET(c->headed_group, NO_OP);
  SET(c->first_member, NULL);
  return handle_of(r, GROUP, GET(c->id));
}

// group_goes_on reports whether a communicator's last call is a send or a receive that is still to be launched. NCCL
// ends its event for a group too soon where each call has an inner group of its own, as in PyTorch's batches. But a
// send or a receive always gets a launch, so its group lasts until then.
static bool group_goes_on(recorder *r, comm *c) {
  uint64_t number = GET(c->last_of_group);
  op *last = nb_find_op(r, number);
  return last && GET(last->stage) < LAUNCHING && GET(slot_of(r, number)->call.seq) == NO_SEQ;
}

// is_member reports whether a communicator has a call in the group that head keeps.
static bool is_member(const comm *c, const comm *head) {
  const comm *member = GET(head->first_member);
  for (int i = 0; member && member != c && i < MOST_COMMS; i++) {
    member = GET(member->next_member);
  }
  return member == c;
}

// join makes a communicator a member of the group that head keeps.
static void join(recorder *r, comm *c, comm *head) {
  if (group_goes_on(r, c)) {
    SWAP(head->headed_group, NO_OP, GET(c->group));
  } else {
    // NCCL takes no call until the communicator's last group is launched.
    if (!GET(c->settled)) {
      settle(r, c);
    }
    SET(c->settled, false);
    SET(c->last_of_group, NO_OP);
  }
  SET(c->caller, this_thread());
  SET(c->next_member, GET(head->first_member));
  SET(head->first_member, c);
}

// remember keeps a captured call for its replays, and gives the handle that they will name as their parent.
static void *remember(recorder *r, const call_part *call, uint64_t number) {
  uint64_t serial = ADD(r->captures_made, 1) + 1;
  capture *kept = &r->captures[serial % MOST_CAPTURES];
  SET(kept->serial, 0);
  SET(kept->number, number);
  SET(kept->replays, 0);
  copy_words(&kept->call, call, sizeof *call);
  SET(kept->serial, serial);
  return handle_of(r, CAPTURE, serial);
}

static call_part call_of(const nccl_event *e) {
  call_part call;
  uintptr_t stream;
  if (e->type == EVENT_COLLECTIVE_CALL) {
    call = nb_describe(e->collective_call.verb, e->collective_call.type, e->collective_call.count,
                       e->collective_call.root);
    call.captured = e->collective_call.captured;
    stream = (uintptr_t)e->collective_call.stream;
  } else {
    call = nb_describe(e->transfer_call.verb, e->transfer_call.type, e->transfer_call.count, NO_RANK);
    call.captured = e->transfer_call.captured;
    stream = (uintptr_t)e->transfer_call.stream;
  }
  call.stream = (uint32_t)(stream ^ stream >> 32);
  return call;
}

// nb_call records the program's call of a collective, a send or a receive.
void *nb_call(recorder *r, comm *c, const nccl_event *event) {
  bool is_collective = event->type == EVENT_COLLECTIVE_CALL;
  call_part call = call_of(event);
  if (call.captured && (r->header.level != LEVEL_REPLAYS || GET(r->shares_ranks))) {
    SWAP(r->blind, FOLLOWED, BLIND_CAPTURE);
  }
  // From NCCL 2.29 on, a broadcast has no kernel events unless NCCL_ALLGATHERV_ENABLE is 0.
  if (call.verb == VERB_BROADCAST && c->interface >= 6 && r->broadcasts_lose_events) {
    SET(c->after_broadcast, true);
    SWAP(c->blind, FOLLOWED, BLIND_BROADCAST);
  }
  SET(c->capturing, call.captured);
  call.blind = nb_blindness(r, c);
  call.comm = GET(c->id);
  call.time = now(r);
  call.seq = is_collective ? GET(c->collectives) : NO_SEQ;

  comm *head = kind_of(r, event->parent) == GROUP ? comm_of(r, value_of(event->parent)) : NULL;
  if (!head) {
    head = c;
    nb_begin_group(r, c);
  }
  if (!is_member(c, head)) {
    join(r, c, head);
  }
  call.group = GET(head->headed_group);
  uint64_t number = nb_add_op(r, &call, GET(c->last_of_group));
  SET(head->headed_group, call.group);
  SET(c->group, call.group);
  SET(c->last_of_group, number);

  SET(c->last_call, call.time);
  INCREASE(c->collectives, is_collective);
  INCREASE(c->transfers, !is_collective);
  INCREASE(c->captures, call.captured);
  return call.captured ? remember(r, &call, number) : handle_of(r, CALL, number);
}

// nb_close_group is the program's entry into its outermost ncclGroupEnd.
void nb_close_group(recorder *r, comm *head) {
  uint64_t time = now(r);
  comm *c = GET(head->first_member);
  for (int i = 0; c && i < MOST_COMMS; i++, c = GET(c->next_member)) {
    advance(r, c, CONNECTING, time);
  }
}

// nb_end_group is the return from ncclGroupEnd. A communicator that does not block may still be connecting.
void nb_end_group(recorder *r, comm *head) {
  comm *c = GET(head->first_member);
  for (int i = 0; c && i < MOST_COMMS; i++, c = GET(c->next_member)) {
    // A broadcast that loses its events shows no launch that could be waited for.
    bool is_launched = GET(c->blocking) == BLOCKS || GET(c->after_broadcast);
    if (is_launched && !group_goes_on(r, c)) {
      settle(r, c);
    }
  }
}

void *nb_begin_launch(recorder *r, comm *c) {
  clockid_t self = this_thread();
  SET(c->launcher, self);
  SET(c->blocking, self == GET(c->caller) ? BLOCKS : NEVER_BLOCKS);
  advance(r, c, LAUNCHING, now(r));
  return handle_of(r, LAUNCH, GET(c->id));
}

void nb_end_launch(recorder *r, comm *c) { advance(r, c, LAUNCHED, now(r)); }
