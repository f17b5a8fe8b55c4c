#include "regions/ranges.h"

#include "core/calls.h"
#include "regions/regions.h"

#define MEMORY_BITS 12
#define MAX_VARIANTS 128 /* of one pattern: more layers than a model has, fewer steps than a run */

static __thread size_t depth;

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool is_part_of_word(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '.'; }

/* Copies the name, with # for each number that stands alone, or for all. Returns whether one was kept. */
static bool mask_numbers(char masked[GV_MAX_RANGE_NAME], const char *name, bool all) {
    bool kept = false;
    size_t length = 0;
    for (const char *at = name; *at && length + 1 < GV_MAX_RANGE_NAME;) {
        bool begins = is_digit(*at) && (at == name || !is_digit(at[-1]));
        if (begins && (all || at == name || !is_part_of_word(at[-1]))) {
            while (is_digit(*at) || (*at == '.' && is_digit(at[1]))) at++;
            masked[length++] = '#';
        } else {
            kept |= begins;
            masked[length++] = *at++;
        }
    }
    masked[length] = 0;
    return kept;
}

/* "conv3" comes again and "iteration3" does not, so a number in a word is kept from its second time on. Both tables
 * forget by overwriting, and a race between threads only delays that. */
static bool recurs(const char *name, const char *pattern) {
    static _Atomic uint64_t seen[1 << MEMORY_BITS], admitted[2 << MEMORY_BITS];
    static _Atomic uint32_t variants[1 << MEMORY_BITS];
    uint64_t hash = gv_hash_text(0, name);
    size_t first = hash >> (63 - MEMORY_BITS), slot = first;
    while (admitted[slot] && admitted[slot] != hash)
        if ((slot = (slot + 1) % GV_LENGTH(admitted)) == (first + 16) % GV_LENGTH(admitted)) return false;
    if (admitted[slot] == hash) return true;
    /* Two slots, or two names that share one would keep each other out for good. */
    _Atomic uint64_t *one = &seen[hash >> (64 - MEMORY_BITS)], *other = &seen[hash % GV_LENGTH(seen)];
    bool again = atomic_exchange(one, hash) == hash;
    again |= atomic_exchange(other, hash) == hash && one != other;
    _Atomic uint32_t *count = &variants[gv_hash_text(0, pattern) >> (64 - MEMORY_BITS)];
    if (!again || *count >= MAX_VARIANTS) return false;
    ++*count;
    admitted[slot] = hash;
    return true;
}

void gv_range_push(const char *name, void *return_address) {
    if (gv_passing_through()) return;
    char masked[GV_MAX_RANGE_NAME], pattern[GV_MAX_RANGE_NAME];
    const char *chosen = masked;
    if (mask_numbers(masked, name ? name : "", false)) {
        mask_numbers(pattern, name, true);
        if (!recurs(masked, pattern)) chosen = pattern;
    }
    depth++;
    gv_region_begin(chosen, 0, return_address);
}

void gv_range_pop(void *return_address) {
    if (gv_passing_through() || !depth) return;
    depth--;
    gv_region_end(return_address);
}
