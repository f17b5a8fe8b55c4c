/* Picks what other ranks need to know of a decoded chunk: its transfers beyond its circle, and when it lost its core. */
#include "common.h"

#define KEPT 0 /* in place of a call's row */

/* Leaves out the messages between two ranks of one circle that begin and end within these operations. */
static void pass_over_inner(const struct block *block, int64_t rank, const struct gv_payload *payload, int64_t first,
                            int64_t end)
{
    const int64_t *peer = OPERATIONS(payload, peer), *back = OPERATIONS(payload, request_back);
    const int64_t *thread = OPERATIONS(payload, request_thread), *circle_of = block->circle_of;
    const int64_t circle = circle_of[rank];
    const uint64_t ranks = block->ranks;
    int64_t *roles = OPERATIONS(payload, role);
    for (int64_t i = first; i < end; i++) {
        int64_t begin = i;
        if (roles[i] == GV_ROLE_COMPLETE) {
            begin -= back[i];
            if (thread[i] || begin < first || begin >= i || (uint64_t)(roles[begin] - GV_ROLE_POST_SEND) > 1)
                continue;
        } else if (roles[i] > GV_ROLE_RECEIVE)
            continue;
        if ((uint64_t)peer[begin] < ranks && circle_of[peer[begin]] == circle)
            roles[begin] = roles[i] = PASSED_OVER;
    }
}

static void keep_calls_with_operations(const struct gv_payload *payload, struct mark from, struct mark to, int64_t *row_of)
{
    const int64_t *counts = CALLS(payload, operations), *roles = OPERATIONS(payload, role);
    for (int64_t call = from.call; call < to.call; call++)
        row_of[call] = LEFT_OUT;
    for (int64_t i = from.operation, call = from.call, end = i + counts[call]; i < to.operation; i++)
        if (roles[i] != PASSED_OVER) {
            while (end <= i)
                end += counts[++call];
            row_of[call] = KEPT;
        }
}

/* gv_settle_samples may move an absence to either neighbour of its sample, which can lie in another chunk. */
static void keep_samples_near_absences(const struct gv_payload *payload, struct mark from, struct mark to, int64_t *row_of)
{
    const int64_t *span_ns = SAMPLES(payload, span_ns), *cpu_ns = SAMPLES(payload, cpu_ns);
    const int64_t *queue_ns = SAMPLES(payload, queue_ns), rows = payload->rows[GV_TABLE_SAMPLES];
    int64_t *boundary = SAMPLES(payload, boundary);
#define IS_INSIDE(i) (boundary[i] >> 1 >= from.call && boundary[i] >> 1 < to.call)
#define IS_QUIET(i) ((i) < rows && IS_INSIDE(i) && most(span_ns[i] - cpu_ns[i], queue_ns[i]) <= GV_PREEMPTION_NS)
    bool before = false, own = IS_QUIET(0);
    for (int64_t i = 0; i < rows; i++) {
        const bool after = IS_QUIET(i + 1);
        if (before && own && after)
            boundary[i] = LEFT_OUT;
        else if (IS_INSIDE(i))
            row_of[boundary[i] >> 1] = KEPT;
        before = own, own = after;
    }
}

void choose_outward(const struct block *block, int64_t rank, const struct gv_payload *payload, struct mark from,
                    struct mark to, int64_t *row_of)
{
    pass_over_inner(block, rank, payload, from.operation, to.operation);
    keep_calls_with_operations(payload, from, to, row_of);
    keep_samples_near_absences(payload, from, to, row_of);
}
