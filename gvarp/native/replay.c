/* Replays a run slot by slot, and follows how far each rank could be ahead of where it really was. */
#include "common.h"

static double lowest(const double *values, int64_t count)
{
    double found = values[0];
    for (int64_t i = 1; i < count; i++)
        found = values[i] < found ? values[i] : found;
    return found;
}

/* A rank's lead grows by its spare time and shrinks to what the ranks that it depends on allow. */
static void step(const struct replay *run, int64_t slot, double *lead_ns, double *lowest_ns)
{
    const int64_t ranks = run->ranks, at = slot * ranks;
    for (int64_t rank = 0; rank < ranks; rank++) {
        lead_ns[rank] += run->spare_ns[at + rank];
        lowest_ns[rank] = 1e300;
    }
    const int32_t *meeting = run->meeting + at, *peer = run->peer + at;
    for (int64_t rank = 0; rank < ranks; rank++)
        if (meeting[rank] >= 0 && lead_ns[rank] < lowest_ns[meeting[rank]])
            lowest_ns[meeting[rank]] = lead_ns[rank];
    for (int64_t rank = 0; rank < ranks; rank++)
        if (meeting[rank] >= 0 && lowest_ns[meeting[rank]] + run->met_ago_ns[at + rank] < lead_ns[rank])
            lead_ns[rank] = lowest_ns[meeting[rank]] + run->met_ago_ns[at + rank];
    for (int64_t turn = 0; turn < 2 * ranks; turn++) { /* up and down, as a chain may run either way */
        int64_t rank = turn < ranks ? turn : 2 * ranks - 1 - turn;
        if (peer[rank] >= 0 && lead_ns[peer[rank]] + run->sent_ago_ns[at + rank] < lead_ns[rank])
            lead_ns[rank] = lead_ns[peer[rank]] + run->sent_ago_ns[at + rank];
    }
}

/* By slot, how much time the unchanged run seems to gain. `scratch` comes as zeros, two for each rank. */
void gv_replay_unchanged(const struct replay *run, double *gains_ns, double *scratch)
{
    double before_ns = 0;
    for (int64_t slot = 0; slot < run->slots; slot++) {
        step(run, slot, scratch, scratch + run->ranks);
        gains_ns[slot] = lowest(scratch, run->ranks) - before_ns;
        before_ns += gains_ns[slot];
    }
}

/* How much sooner the run ends without `lost_ns`, which has a row of ranks for each slot in [first, stop).
 * Only some dependencies are kept, so even the unchanged run gains time. It is replayed too, and subtracted.
 * `scratch` comes as zeros, three for each rank. */
double gv_replay(const struct replay *run, const float *lost_ns, int64_t first, int64_t stop, double *scratch)
{
    const int64_t ranks = run->ranks;
    double *changed_ns = scratch, *unchanged_ns = scratch + ranks, *lowest_ns = scratch + 2 * ranks;
    for (int64_t slot = first; slot < run->slots; slot++) {
        for (int64_t rank = 0; rank < ranks && slot < stop; rank++)
            changed_ns[rank] += lost_ns[(slot - first) * ranks + rank];
        step(run, slot, changed_ns, lowest_ns);
        step(run, slot, unchanged_ns, lowest_ns);
        bool settled = slot >= stop; /* once all ranks have gained the same, nothing later changes it */
        for (int64_t rank = 1; rank < ranks && settled; rank++) {
            double apart_ns = changed_ns[rank] - unchanged_ns[rank] - (changed_ns[0] - unchanged_ns[0]);
            settled = apart_ns < 1 && apart_ns > -1;
        }
        if (settled)
            break;
    }
    return lowest(changed_ns, ranks) - lowest(unchanged_ns, ranks);
}
