#include "core/skipped.h"

#include "core/thread.h"

/* A key holds the communicator, the peer, the tag and the role, from its highest bits to its lowest. */
#define ROLE_BITS 2
#define PEER_BITS 21
#define BITS_OF(key, shift, bits) ((int32_t)((key) >> (shift) & ((1 << (bits)) - 1)))

static void count(struct gv_skipped *skipped, enum gv_role role, int32_t comm, int32_t peer, int32_t tag) {
    uint64_t key = (((uint64_t)comm << PEER_BITS | BITS_OF(peer, 0, PEER_BITS)) << GV_TAG_BITS | BITS_OF(tag, 0, GV_TAG_BITS)) << ROLE_BITS | role;
    for (uint64_t at = key * 0x9e3779b97f4a7c15 >> 32;; at++) {
        struct gv_skipped_channel *channel = &skipped->slots[at & (GV_SKIPPED_SLOTS - 1)];
        if (!channel->key && 2 * skipped->channels >= GV_SKIPPED_SLOTS) {
            skipped->incomplete = true;
            return;
        }
        if (!channel->key || channel->key == key) {
            skipped->channels += !channel->key;
            *channel = (struct gv_skipped_channel){key, channel->count + 1};
            return;
        }
    }
}

struct gv_request gv_skip_operation(struct gv_thread *thread, enum gv_role role, int32_t comm, int32_t peer, int32_t tag) {
    struct gv_request request = {0};
    if (!thread->losing) return request;
    if (role >= GV_ROLE_POST_SEND) role -= GV_ROLE_POST_SEND - GV_ROLE_SEND;
    if (role == GV_ROLE_COLLECTIVE) {
        count(&thread->skipped, role, comm, 0, 0);
    } else if (role <= GV_ROLE_RECEIVE && peer != GV_PEER_NONE) {
        /* A wildcard's channel is known only at its end. Until then its request keeps the communicator. */
        if (peer == GV_PEER_ANY || tag == GV_TAG_ANY) request.number = comm + 1;
        else count(&thread->skipped, role, comm, peer, tag);
    }
    return request;
}

bool gv_put_skipped(struct gv_thread *thread, uint64_t room) {
    struct gv_skipped *skipped = &thread->skipped;
    bool fits = skipped->channels <= room, complete = fits && !skipped->incomplete;
    for (struct gv_skipped_channel *channel = skipped->slots; skipped->channels; channel++) {
        uint64_t key = channel->key;
        if (!key) continue;
        if (fits) {
            enum gv_role role = BITS_OF(key, 0, ROLE_BITS) - GV_ROLE_SEND + GV_ROLE_SKIPPED_SEND;
            int32_t tag = BITS_OF(key, ROLE_BITS, GV_TAG_BITS), peer = BITS_OF(key, ROLE_BITS + GV_TAG_BITS, PEER_BITS);
            gv_put(thread, (struct gv_slot){GV_SLOT_OPERATION, role, key >> (ROLE_BITS + GV_TAG_BITS + PEER_BITS), {peer, tag, channel->count}});
            thread->operations++;
        }
        *channel = (struct gv_skipped_channel){0};
        skipped->channels--;
    }
    skipped->incomplete = false;
    return complete;
}
