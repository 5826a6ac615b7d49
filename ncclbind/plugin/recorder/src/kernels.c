// An operation from its launch on: NCCL's plan for it, its replays if it is in a graph, and its time on the GPU.
#include "recorder.h"

// NCCL's names, in the order of the format's codes from 1 on.
static const char *const ALGORITHMS[] = {"RING", "TREE", "NVLS", "NVLS_TREE", "PAT", "COLLNET_DIRECT", "COLLNET_CHAIN",
                                         NULL};
static const char *const PROTOCOLS[] = {"LL", "LL128", "SIMPLE", NULL};

// The bytes of an element, by its type's code.
static const uint8_t TYPE_BYTES[] = {0, 4, 2, 2, 1, 1, 4, 4, 8, 8, 8, 1, 1};

// in_place reports whether a collective's smaller buffer is this rank's block of the larger one.
static bool in_place(const comm *c, const call_part *call, const nccl_event *event) {
  uintptr_t input = (uintptr_t)event->collective.input, output = (uintptr_t)event->collective.output;
  uintptr_t own_block = (uintptr_t)c->rank * call->count * TYPE_BYTES[call->type];
  switch (call->verb) {
  case VERB_ALL_GATHER:
    return input == output + own_block;
  case VERB_REDUCE_SCATTER:
    return output == input + own_block;
  default:
    return input == output;
  }
}

// count_launched gives the next number to a collective that interface 4 shows only at its launch.
static uint64_t count_launched(comm *c, uint8_t verb, uint64_t nccl_seq) {
  // NCCL's own count stands still for a graph without kernel events, whose replays only some ranks see.
  if (nccl_seq < GET(c->next_seq[verb])) {
    SET(c->miscounted, true);
  }
  SET(c->next_seq[verb], nccl_seq + 1);
  return ADD(c->collectives, 1);
}

// add_unasked adds an operation that begins with no call: a replay, or any operation of interface 4.
static uint64_t add_unasked(recorder *r, comm *c, call_part *call, uint64_t kernel) {
  call->time = now(r);
  call->comm = GET(c->id);
  call->blind = nb_blindness(r, c);
  call->group = GET(c->unasked_kernel) == kernel ? GET(c->unasked_group) : NO_OP;
  uint64_t number = nb_add_op(r, call, NO_OP);
  SET(c->unasked_kernel, kernel);
  SET(c->unasked_group, call->group);
  SET(c->last_call, call->time);
  op *o = nb_find_op(r, number);
  if (o) {
    nb_reach(r, o, number, LAUNCHED, call->time);
  }
  return number;
}

// check_step notices where NCCL up to 2.30 loses count of a communicator's kernel events, after which each operation
// is given an earlier one's. It does not count a send to oneself. And it counts the work that CUDA's thread plans, be
// it a replay or a plain call behind one, only by whether the latest call was captured.
static void check_step(comm *c, const nccl_event *event, bool is_transfer, bool is_replay) {
  if (c->interface > 6) {
    return;
  }
  if (is_transfer && event->transfer.peer == c->rank) {
    SWAP(c->blind, FOLLOWED, BLIND_SELF_SEND);
  }
  if (is_replay != GET(c->capturing)) {
    SWAP(c->blind, FOLLOWED, BLIND_OUT_OF_STEP);
  }
}

// add_replay adds a replay of a captured call. If the capture is forgotten, the call stays as its plan describes it.
static uint64_t add_replay(recorder *r, comm *c, capture *captured, call_part *call, uint64_t kernel) {
  call->replay = 1;
  if (captured) {
    copy_words(call, &captured->call, sizeof *call);
    call->captured = false;
    call->replay = ADD(captured->replays, 1) + 1;
  }
  uint64_t number = add_unasked(r, c, call, kernel);
  if (call->blind == FOLLOWED && call->verb != VERB_SEND && call->verb != VERB_RECEIVE) {
    ADD(c->replayed, 1);
  }
  return number;
}

// planned_op gives the number of the operation that a plan is for, and adds the operation if it is new. The call comes
// as the plan describes it, and learns whether it is a capture or a replay.
static uint64_t planned_op(recorder *r, comm *c, const nccl_event *event, call_part *call, uint64_t kernel) {
  bool is_transfer = call->verb == VERB_SEND || call->verb == VERB_RECEIVE;
  if (c->interface == 4) {
    call->seq = is_transfer ? NO_SEQ : count_launched(c, call->verb, event->collective.seq);
    uint64_t number = add_unasked(r, c, call, kernel);
    ADD(c->transfers, is_transfer);
    return number;
  }
  uint64_t parent = value_of(event->parent);
  handle_kind kind = kind_of(r, event->parent);
  if (kind != CAPTURE) {
    return kind == CALL ? parent : NO_OP;
  }
  capture *captured = &r->captures[parent % MOST_CAPTURES];
  if (GET(captured->serial) != parent) {
    return add_replay(r, c, NULL, call, kernel);
  }
  // A graph with no work for the host is planned once, by the thread that launches into the capture. Any other is
  // planned at each replay, by CUDA's thread.
  if (this_thread() != GET(c->launcher)) {
    return add_replay(r, c, captured, call, kernel);
  }
  call->captured = true;
  return GET(captured->number);
}

// nb_plan records how NCCL runs an operation. It comes just after the launch, or in a graph just before the kernel.
void *nb_plan(recorder *r, comm *c, bool is_transfer, const nccl_event *e) {
  plan_part plan = {.seq = NO_SEQ, .peer = NO_RANK};
  call_part call;
  if (is_transfer) {
    call = nb_describe(e->transfer.verb, e->transfer.type, e->transfer.count, NO_RANK);
    plan.kernel = value_of(c->interface == 4 ? e->parent : e->transfer.kernel);
    plan.peer = e->transfer.peer;
    plan.channels = e->transfer.channels;
  } else {
    call = nb_describe(e->collective.verb, e->collective.type, e->collective.count, e->collective.root);
    plan.kernel = value_of(c->interface == 4 ? e->parent : e->collective.kernel);
    plan.algorithm = nb_code_of(ALGORITHMS, e->collective.algorithm);
    plan.protocol = nb_code_of(PROTOCOLS, e->collective.protocol);
    plan.channels = e->collective.channels;
    plan.flags = in_place(c, &call, e) ? PLAN_IN_PLACE : 0;
  }
  check_step(c, e, is_transfer, kind_of(r, e->parent) == CAPTURE);
  uint64_t number = planned_op(r, c, e, &call, plan.kernel);
  // A replay that is not followed may be seen at one end of a transfer only, so it is not counted.
  if (is_transfer && !call.captured && (!call.replay || call.blind == FOLLOWED)) {
    plan.seq = nb_count_transfer(r, c, plan.peer, call.verb == VERB_SEND);
  }
  op *o = nb_find_op(r, number);
  if (!o) {
    ADD(r->lost_events, 1);
    return NULL;
  }
  SET(o->planned, true);
  // The call may have come before the cause was known, and may even have been taken for hidden.
  uint8_t blind = GET(o->hidden) ? BLIND_HIDDEN : GET(c->blind);
  plan.flags |= blind << PLAN_BLIND_SHIFT;
  SET(o->followed, GET(o->followed) && blind == FOLLOWED);
  SET(o->may_end_early, plan.algorithm != ALGORITHM_RING);
  SET(o->kernel, plan.kernel);
  SET(o->channels, plan.channels);
  nb_write_part(r, number, offsetof(file_slot, plan), &plan, sizeof plan);
  if (!call.replay) {
    SET(c->planned_group, GET(slot_of(r, number)->call.group));
  }
  return handle_of(r, OPERATION, number);
}

// begin_op records that an operation's first channel has begun.
static void begin_op(recorder *r, comm *c, op *o, uint64_t number, uint64_t gpu_time) {
  uint64_t time = now(r), kernel = GET(o->kernel);
  nb_reach(r, o, number, RUNNING, time);
  SET(c->progress, time);
  if (kernel > GET(c->begun_kernel)) {
    // Interface 4 shows too little for check_step, but an NCCL that is out of step gives two kernels the same time.
    if (c->interface == 4 && gpu_time == GET(c->begun_at)) {
      SWAP(c->blind, FOLLOWED, BLIND_OUT_OF_STEP);
    }
    SET(c->may_still_run, false);
    SET(c->begun_kernel, kernel);
    SET(c->begun_at, gpu_time);
  }
  if (kernel == GET(c->begun_kernel) && GET(o->may_end_early)) {
    SET(c->may_still_run, true);
  }
}

// nb_begin_channel records that the GPU has begun an operation on one of its channels. One thread reports all the
// channels of a communicator.
void *nb_begin_channel(recorder *r, comm *c, const nccl_event *event) {
  uint64_t number = value_of(event->parent);
  op *o = kind_of(r, event->parent) == OPERATION ? nb_find_op(r, number) : NULL;
  if (!o) {
    ADD(r->lost_events, 1);
    return NULL;
  }
  if (!GET(o->followed)) {
    return NULL;
  }
  if (event->channel.gpu_time < GET(o->gpu_start)) {
    SET(o->gpu_start, event->channel.gpu_time);
  }
  INCREASE(o->channels_begun, 1);
  if (GET(o->channels_begun) == 1) {
    begin_op(r, c, o, number, event->channel.gpu_time);
  }
  return handle_of(r, CHANNEL, number);
}

// nb_end_channel records a channel's end. The last one ends the operation.
void nb_end_channel(recorder *r, uint64_t number, uint64_t gpu_time) {
  op *o = nb_find_op(r, number);
  comm *c = o ? comm_of(r, GET(o->comm)) : NULL;
  if (!c) {
    ADD(r->lost_events, 1);
    return;
  }
  RAISE(o->gpu_end, gpu_time);
  INCREASE(o->channels_ended, 1);
  uint16_t ended = GET(o->channels_ended);
  if (ended < GET(o->channels) || ended < GET(o->channels_begun)) {
    return;
  }
  done_part done = {.time = now(r), .gpu_start = GET(o->gpu_start), .gpu_end = GET(o->gpu_end)};
  nb_write_part(r, number, offsetof(file_slot, done), &done, sizeof done);
  SET(c->progress, done.time);
  RAISE(c->finished, GET(o->finishes));
  SET(o->stage, DONE);
}
