/* The buffers in which CUPTI delivers records.
 *
 * CUPTI withholds a whole buffer while one of its operations is unfinished, which in a hang is for ever. Forcing it out
 * would lose that operation's times should it finish after all, as after a long wait for a peer. So we read the
 * finished records where they lie, and pass over them when the buffer comes back. */
#include <stdlib.h>
#include <string.h>

#include "core/clock.h"
#include "core/state.h"
#include "cuda/source.h"

#define SPARE_BUFFERS 64
#define RECORD_ALIGNMENT 8
#define WITHHELD_NS 2000000000LL /* a running job's buffers come back sooner */

struct buffer {
    struct buffer *next;
    int64_t lent_ns;
    uint8_t submitted[GV_CUPTI_BUFFER_BYTES / RECORD_ALIGNMENT / 8]; /* a bit for each place where a record may begin */
    _Alignas(RECORD_ALIGNMENT) uint8_t records[GV_CUPTI_BUFFER_BYTES];
};

/* A launching thread takes only the first lock, which is never held for long. */
static pthread_mutex_t lists_lock = PTHREAD_MUTEX_INITIALIZER, reading_lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer *lent, *spare; /* fresh memory would cost the launching thread a page fault every 20 launches */
static size_t spare_count;

uint8_t *gv_cuda_lend_buffer(void) {
    if (!gv_tracing()) return NULL; /* after a fork, the lock may be held */
    pthread_mutex_lock(&lists_lock);
    struct buffer *buffer = spare;
    if (buffer) spare = buffer->next, spare_count--;
    else buffer = calloc(1, sizeof *buffer);
    if (buffer) buffer->next = lent, buffer->lent_ns = gv_clock_ns(CLOCK_MONOTONIC), lent = buffer;
    pthread_mutex_unlock(&lists_lock);
    return buffer ? buffer->records : NULL;
}

static void submit_once(struct buffer *buffer, const void *record, int64_t offset_ns) {
    size_t place = ((const uint8_t *)record - buffer->records) / RECORD_ALIGNMENT;
    if (buffer->submitted[place / 8] >> place % 8 & 1) return;
    buffer->submitted[place / 8] |= 1 << place % 8;
    gv_cuda_on_record(record, offset_ns);
}

/* Returns whether it was ours: one that another profiler lent may come back to us. */
static bool recall(struct buffer *buffer) {
    pthread_mutex_lock(&lists_lock);
    struct buffer **link = &lent;
    while (*link && *link != buffer) link = &(*link)->next;
    bool found = *link;
    if (found) *link = buffer->next;
    pthread_mutex_unlock(&lists_lock);
    return found;
}

static void recycle(struct buffer *buffer, size_t valid_bytes) {
    memset(buffer, 0, offsetof(struct buffer, records) + valid_bytes); /* zeros end the records of a withheld buffer */
    pthread_mutex_lock(&lists_lock);
    bool kept = spare_count < SPARE_BUFFERS;
    if (kept) buffer->next = spare, spare = buffer, spare_count++;
    pthread_mutex_unlock(&lists_lock);
    if (!kept) free(buffer);
}

void gv_cuda_take_buffer(uint8_t *records, size_t valid_bytes, gv_next_record *next, int64_t offset_ns) {
    if (!records || !gv_tracing()) return;
    struct buffer *buffer = (void *)(records - offsetof(struct buffer, records));
    pthread_mutex_lock(&reading_lock);
    bool ours = recall(buffer);
    pthread_mutex_unlock(&reading_lock);
    if (!ours) return;
    for (void *record = NULL; valid_bytes && !next(records, valid_bytes, &record);) submit_once(buffer, record, offset_ns);
    recycle(buffer, valid_bytes);
}

void gv_cuda_read_withheld(gv_next_record *next, int64_t (*clock_offset_ns)(void)) {
    int64_t now_ns = gv_clock_ns(CLOCK_MONOTONIC), offset_ns = clock_offset_ns();
    pthread_mutex_lock(&reading_lock); /* no buffer leaves the list meanwhile, and new ones go ahead of `first` */
    pthread_mutex_lock(&lists_lock);
    struct buffer *first = lent;
    pthread_mutex_unlock(&lists_lock);
    for (struct buffer *buffer = first; buffer; buffer = buffer->next) {
        if (now_ns - buffer->lent_ns < WITHHELD_NS) continue;
        for (void *record = NULL; !next(buffer->records, sizeof buffer->records, &record);)
            if (gv_cuda_ran_within(record, buffer->lent_ns - WITHHELD_NS - offset_ns, now_ns - offset_ns)) submit_once(buffer, record, offset_ns);
    }
    pthread_mutex_unlock(&reading_lock);
}
