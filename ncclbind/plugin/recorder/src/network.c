// The sums for each peer and direction: sends and receives, and the network's steps. A large operation has thousands
// of steps, so they never enter the ring. One thread drives all of a communicator's network work.
#include "recorder.h"

// Links and steps are in hash tables, and an entry is at most this far from its key's place.
enum { LINK_PROBES = 32, STEP_PROBES = 8 };

// A PROXY handle's value is a link's index, a channel, and the low bits of the operation's number.
enum { CHANNEL_SHIFT = 12, OPERATION_SHIFT = 20 };
_Static_assert(MOST_LINKS == 1 << CHANNEL_SHIFT, "a link's index fits below the channel");

// What a step waits for before NCCL has said.
enum { NOT_POSTED = WAITS };

static uint64_t place_of(uint64_t key) { return key * 0x9e3779b97f4a7c15 >> 32; }

// A link's key is its communicator's id, its peer, and whether it sends.
static uint32_t comm_in(uint64_t key) { return (uint32_t)(key >> 32); }
static bool sends(uint64_t key) { return key & 1; }

// A step's key is its number, its PROXY handle's value, and a 1.
static uint64_t number_in(uint64_t key) { return key >> (VALUE_BITS + 1); }
static uint64_t proxy_in(uint64_t key) { return value_of((void *)(key >> 1)); }

// find_link gives a link, which it adds if it must, or null if there is no room.
static peer_link *find_link(recorder *r, comm *c, int peer, bool is_send) {
  uint64_t key = (uint64_t)GET(c->id) << 32 | (uint32_t)peer << 1 | is_send;
  for (int adding = 0; adding <= 1; adding++) {
    for (uint64_t probe = 0; probe < LINK_PROBES; probe++) {
      peer_link *link = &r->links[(place_of(key) + probe) % MOST_LINKS];
      if ((adding && SWAP(link->key, 0, key)) || GET(link->key) == key) {
        return link;
      }
    }
  }
  ADD(r->lost_events, 1);
  return NULL;
}

// nb_count_transfer gives a send or a receive the next number of its link.
uint64_t nb_count_transfer(recorder *r, comm *c, int peer, bool is_send) {
  peer_link *link = find_link(r, c, peer, is_send);
  return link ? ADD(link->calls, 1) : NO_SEQ;
}

void *nb_begin_proxy(recorder *r, comm *c, const nccl_event *event) {
  peer_link *link = find_link(r, c, event->proxy.peer, event->proxy.is_send);
  if (!link) {
    return NULL;
  }
  uint64_t value = value_of(event->parent) << OPERATION_SHIFT | (uint64_t)event->proxy.channel << CHANNEL_SHIFT;
  return handle_of(r, PROXY, value | (uint64_t)(link - r->links));
}

// nb_begin_step gives a step its entry. NCCL begins a receive again each time that the network refuses to post it, with
// no stop in between, so the same step must find the same entry.
void *nb_begin_step(recorder *r, const nccl_event *event) {
  if (kind_of(r, event->parent) != PROXY) {
    return NULL;
  }
  uint64_t key = (uint64_t)(uint16_t)event->step.number << (VALUE_BITS + 1) | value_of(event->parent) << 1 | 1;
  for (int adding = 0; adding <= 1; adding++) {
    for (uint64_t probe = 0; probe < STEP_PROBES; probe++) {
      step *s = &r->steps[(place_of(key) + probe) % MOST_STEPS];
      if (adding && SWAP(s->key, 0, key)) {
        SET(s->link, value_of(event->parent) % MOST_LINKS);
        SET(s->waits_for, NOT_POSTED);
        SET(s->bytes, 0);
      }
      if (GET(s->key) == key) {
        return handle_of(r, STEP, (uint64_t)(s - r->steps));
      }
    }
  }
  ADD(r->lost_events, 1);
  return NULL;
}

// add_busy adds a stretch of time in which a link had steps on the network, and none of them left it.
static void add_busy(peer_link *link, uint64_t stretch) {
  INCREASE(link->busy, stretch);
  if (stretch > GET(link->longest)) {
    INCREASE(link->stalled, stretch - GET(link->longest));
    SET(link->longest, stretch);
  }
}

// wait_for ends a step's wait, adds it to the link's sums, and begins the next wait or NOT_POSTED.
static void wait_for(step *s, peer_link *link, uint32_t next, uint64_t time) {
  uint32_t last = GET(s->waits_for);
  uint32_t on_network = sends(GET(link->key)) ? ON_WIRE : FOR_PEER;
  if (last == on_network) {
    INCREASE(link->wire, time - GET(s->since));
    add_busy(link, time - GET(link->busy_since));
    SET(link->busy_since, time);
  } else if (last == FOR_PEER) {
    INCREASE(link->peer_wait, time - GET(s->since));
  }
  if (next == on_network && GET(link->waiting[on_network]) == 0) {
    SET(link->busy_since, time);
  }
  SET(link->changed, time);
  if (next != NOT_POSTED) {
    INCREASE(link->waiting[next], 1);
  }
  if (last != NOT_POSTED) {
    INCREASE(link->waiting[last], -1);
  }
  SET(s->waits_for, next);
  SET(s->since, time);
}

void nb_move_step(recorder *r, uint64_t index, int state, const nccl_detail *detail) {
  step *s = &r->steps[index % MOST_STEPS];
  uint32_t next;
  switch (state) {
  case STATE_SEND_FOR_GPU:
  case STATE_RECEIVE_FLUSH:
  case STATE_RECEIVE_FOR_GPU:
    next = FOR_GPU;
    break;
  case STATE_SEND_FOR_PEER:
  case STATE_RECEIVE_FOR_DATA:
    next = FOR_PEER;
    break;
  case STATE_SEND_ON_WIRE:
    next = ON_WIRE;
    break;
  default:
    return;
  }
  // A send that waits for its peer says so again at each try.
  if (GET(s->key) == 0 || GET(s->waits_for) == next) {
    return;
  }
  // With any other state the size is an earlier step's.
  if (detail && (state == STATE_SEND_ON_WIRE || state == STATE_RECEIVE_FLUSH)) {
    SET(s->bytes, detail->bytes);
  }
  wait_for(s, &r->links[GET(s->link)], next, now(r));
}

void nb_end_step(recorder *r, uint64_t index) {
  step *s = &r->steps[index % MOST_STEPS];
  peer_link *link = &r->links[GET(s->link)];
  comm *c = comm_of(r, comm_in(GET(link->key)));
  if (GET(s->key) == 0 || !c) {
    return;
  }
  bool begins_operation = number_in(GET(s->key)) == 0;
  if (begins_operation) {
    SET(link->longest, 0);
  }
  uint64_t time = now(r);
  wait_for(s, link, NOT_POSTED, time);
  INCREASE(link->steps, 1);
  INCREASE(link->bytes, GET(s->bytes));
  SET(c->progress, time);
  SET(s->key, 0);
}

static file_link read_link(const peer_link *link, uint64_t key) {
  file_link entry = {.comm = comm_in(key), .peer = (int32_t)((uint32_t)key >> 1), .send = sends(key)};
  for (int wait = 0; wait < WAITS; wait++) {
    entry.waiting[wait] = GET(link->waiting[wait]);
  }
  entry.changed = GET(link->changed);
  entry.calls = GET(link->calls);
  entry.steps = GET(link->steps);
  entry.bytes = GET(link->bytes);
  entry.wire = GET(link->wire);
  entry.stalled = GET(link->stalled);
  entry.busy = GET(link->busy);
  entry.peer_wait = GET(link->peer_wait);
  entry.waiting_op = NO_OP;
  return entry;
}

// nb_read_links fills the state's entries for the links that are in use, and gives their count.
uint32_t nb_read_links(recorder *r, file_link *entries) {
  file_link *waiting[MOST_LINKS] = {0};
  uint32_t count = 0;
  bool some_wait = false;
  for (int i = 0; i < MOST_LINKS; i++) {
    uint64_t key = GET(r->links[i].key);
    if (key == 0) {
      continue;
    }
    file_link *entry = &entries[count++];
    *entry = read_link(&r->links[i], key);
    if (entry->waiting[FOR_GPU] || entry->waiting[FOR_PEER] || entry->waiting[ON_WIRE]) {
      waiting[i] = entry;
      some_wait = true;
    }
  }
  for (step *s = r->steps; some_wait && s < r->steps + MOST_STEPS; s++) {
    uint64_t key = GET(s->key);
    file_link *entry = key ? waiting[proxy_in(key) % MOST_LINKS] : NULL;
    if (entry) {
      // The key has only the low bits of the number, which is the latest one to end in them.
      uint64_t taken = GET(*r->taken), low_bits = proxy_in(key) >> OPERATION_SHIFT;
      uint64_t number = taken - (taken - low_bits) % (1 << (VALUE_BITS - OPERATION_SHIFT));
      entry->waiting_op = number < entry->waiting_op ? number : entry->waiting_op;
    }
  }
  return count;
}

// nb_drop_steps frees the steps that a closed communicator left unfinished. Its links still say what they waited for.
void nb_drop_steps(recorder *r, uint32_t comm_id) {
  for (step *s = r->steps; s < r->steps + MOST_STEPS; s++) {
    uint64_t key = GET(s->key);
    if (key && comm_in(GET(r->links[proxy_in(key) % MOST_LINKS].key)) == comm_id) {
      SWAP(s->key, key, 0);
    }
  }
}

// nb_drop_links frees the links of a closed communicator.
void nb_drop_links(recorder *r, uint32_t comm_id) {
  static const peer_link unused;
  for (peer_link *link = r->links; link < r->links + MOST_LINKS; link++) {
    if (comm_in(GET(link->key)) == comm_id) {
      copy_words(&link->calls, &unused.calls, sizeof unused - offsetof(peer_link, calls));
      SET(link->key, 0);
    }
  }
}
