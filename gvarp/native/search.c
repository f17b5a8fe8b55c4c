/* Cuts a series into stretches of constant level, where a level is the sum of `value` over the sum of `exposure`.
 *
 * The series is scaled so that its variance is its mean, as for counts of rare events. That fits both a time that is
 * near its expected value and one that is mostly zero. The search is circular binary segmentation. */
#include <math.h>

#include "common.h"

struct sums {
    const double *value, *exposure; /* running sums, which begin with 0 */
};

static inline double fit(double value, double exposure)
{
    return value > 0 && exposure > 0 ? value * log(value / exposure) : 0;
}

/* The deviance that is gained by giving [first, stop) a level of its own within [low, high), or 0 if under `wanted`. */
static inline double gain(struct sums s, int64_t low, int64_t high, int64_t first, int64_t stop, double wanted)
{
    double value = s.value[high] - s.value[low], exposure = s.exposure[high] - s.exposure[low];
    double inner = s.value[stop] - s.value[first], within = s.exposure[stop] - s.exposure[first];
    double outside = exposure - within, surplus = inner * exposure - value * within;
    if (within <= 1e-9 * exposure || outside <= 1e-9 * exposure)
        return 0;
    /* The deviance is at most twice Pearson's statistic, which needs no logarithm. */
    if (2 * surplus * surplus <= wanted * value * within * outside)
        return 0;
    return 2 * (fit(inner, within) + fit(value - inner, outside) - fit(value, exposure));
}

/* The stretch that stands out the most, if that gains over `bar`. Lengths and places are tried in coarse steps first. */
static bool best_stretch(struct sums s, int64_t low, int64_t high, double bar, int64_t *first, int64_t *stop)
{
    double best = bar / 2, found;
    *first = *stop = low;
    for (int64_t length = 1; length < high - low; length += most(length / 3, 1))
        for (int64_t at = low; at + length <= high; at += most(length / 4, 1))
            if ((found = gain(s, low, high, at, at + length, best)) > best)
                best = found, *first = at, *stop = at + length;
    for (int round = 0; round < 2 && *stop > *first; round++) {
        for (int64_t at = low; at < *stop; at++)
            if ((found = gain(s, low, high, at, *stop, best)) > best)
                best = found, *first = at;
        for (int64_t at = *first + 1; at <= high; at++)
            if ((found = gain(s, low, high, *first, at, best)) > best)
                best = found, *stop = at;
    }
    return best > bar;
}

static int64_t next_cut(const bool *cuts, int64_t at)
{
    while (!cuts[++at])
        ;
    return at;
}

/* Moves each cut to the best place between its neighbours, and removes it if it gains under half of the bar there. */
static bool polish(struct sums s, int64_t length, double bar, bool *cuts)
{
    bool removed = false;
    for (int64_t low = 0, cut = next_cut(cuts, 0); cut < length;) {
        int64_t high = next_cut(cuts, cut), place = low;
        double best = bar / 2, found;
        for (int64_t at = low + 1; at < high; at++)
            if ((found = gain(s, low, high, low, at, best)) > best)
                best = found, place = at;
        removed |= place == low;
        cuts[cut] = false;
        cuts[low = place] = true;
        cut = high;
    }
    return removed;
}

/* `cuts` has `length` + 1 entries a row, which come as false and are set where a stretch begins or ends.
 * `scratch` has room for twice as many. */
void gv_partition(const float *values, const float *exposures, int64_t rows, int64_t length, double bar, _Bool *cuts,
                  double *scratch)
{
    double *value = scratch, *exposure = scratch + length + 1;
    const struct sums s = {value, exposure};
    for (int64_t row = 0; row < rows; row++, values += length, exposures += length, cuts += length + 1) {
        value[0] = exposure[0] = 0;
        for (int64_t at = 0; at < length; at++) {
            value[at + 1] = value[at] + values[at];
            exposure[at + 1] = exposure[at] + exposures[at];
        }
        cuts[0] = cuts[length] = true;
        for (int64_t low = 0, first, stop; low < length;) {
            int64_t high = next_cut(cuts, low);
            if (best_stretch(s, low, high, bar, &first, &stop))
                cuts[first] = cuts[stop] = true;
            else
                low = high;
        }
        while (polish(s, length, bar, cuts))
            ;
    }
}
