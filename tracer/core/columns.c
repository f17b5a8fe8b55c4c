/* A column's form is chosen from a few of its rows, so that each value is touched only once. A bad choice
 * costs space and never data: whatever does not fit becomes an exception. */
#include "core/columns.h"

#include <string.h>

#define PROBES 32
#define BLOCK_ROWS 32
#define EXCEPTION_BYTES 12

struct form {
    uint64_t base;
    unsigned width;
    size_t cost; /* bytes for the probed rows */
};

static uint64_t largest_of(unsigned width) { return width < 8 ? (UINT64_C(1) << 8 * width) - 1 : UINT64_MAX; }

static void sort(int64_t *values, size_t count) {
    for (size_t i = 1; i < count; i++) {
        int64_t value = values[i];
        size_t place = i;
        for (; place && values[place - 1] > value; place--) values[place] = values[place - 1];
        values[place] = value;
    }
}

/* For each width, finds the range that holds the most probes. */
static struct form cheapest_form(int64_t *probes, size_t count) {
    size_t equal = 1;
    while (equal < count && probes[equal] == probes[0]) equal++;
    if (equal == count) return (struct form){probes[0], 0, 0};
    sort(probes, count);
    struct form best = {0, 8, 8 * count};
    for (unsigned width = 0; width * count < best.cost; width++) {
        uint64_t largest = largest_of(width);
        for (size_t low = 0, high = 0; high < count; high++) {
            while ((uint64_t)probes[high] - probes[low] > largest) low++;
            size_t cost = width * count + EXCEPTION_BYTES * (count - (high - low + 1));
            /* Unprobed values lie on both sides, but times have their long tail above. */
            uint64_t margin = (largest - ((uint64_t)probes[high] - probes[low])) / 4;
            if (cost < best.cost) best = (struct form){probes[low] - margin, width, cost};
        }
    }
    return best;
}

static struct form choose_form(const int64_t *values, uint32_t rows, bool *delta) {
    int64_t plain[PROBES], steps[PROBES];
    size_t count = rows < PROBES ? rows : PROBES;
    for (size_t i = 0; i < count; i++) {
        /* Scattered, or a loop's period could hide whole kinds of rows. */
        size_t row = rows <= PROBES ? i : (gv_hash(rows, i) >> 32) * rows >> 32;
        plain[i] = values[row];
        steps[i] = (uint64_t)values[row] - (row ? values[row - 1] : 0);
    }
    struct form form = cheapest_form(plain, count);
    struct form stepped = form.cost ? cheapest_form(steps, count) : form;
    *delta = stepped.cost + count / 2 < form.cost; /* summing costs time, so it must save half a byte a row */
    return *delta ? stepped : form;
}

static uint32_t exception_rows[GV_MAX_COLUMN_ROWS];

GV_INLINE uint32_t pack_singly(uint8_t *out, const int64_t *values, uint32_t row, uint32_t stop, struct form form, uint32_t exceptions) {
    uint64_t largest = largest_of(form.width);
    for (; row < stop; row++) {
        uint64_t offset = values[row] - form.base;
        if (GV_UNLIKELY(offset > largest)) exception_rows[exceptions++] = row;
        if (form.width) memcpy(out + row * form.width, &offset, 8); /* the next row overwrites the excess */
    }
    return exceptions;
}

/* Most columns have a width of 0 to 2 and few exceptions. Their blocks are packed without a branch, by vector instructions. */
GV_INLINE uint32_t pack_blocks(uint8_t *restrict out, const int64_t *restrict values, uint32_t rows, uint64_t base, unsigned width) {
    uint32_t exceptions = 0, first = 0;
    for (; first + BLOCK_ROWS <= rows; first += BLOCK_ROWS) {
        const int64_t *block = values + first;
        uint8_t *packed = out + (size_t)first * width;
        uint64_t bits = 0;
        for (size_t i = 0; i < BLOCK_ROWS; i++) {
            uint64_t offset = block[i] - base;
            bits |= offset;
            if (width == 1) packed[i] = offset;
            if (width == 2) memcpy(packed + 2 * i, &(uint16_t){offset}, 2);
        }
        if (GV_UNLIKELY(bits > largest_of(width)))
            exceptions = pack_singly(out, values, first, first + BLOCK_ROWS, (struct form){base, width, 0}, exceptions);
    }
    return pack_singly(out, values, first, rows, (struct form){base, width, 0}, exceptions);
}

GV_INLINE uint32_t pack_any(uint8_t *out, const int64_t *values, uint32_t rows, struct form form) {
    if (form.width == 0) return pack_blocks(out, values, rows, form.base, 0);
    if (form.width == 1) return pack_blocks(out, values, rows, form.base, 1);
    if (form.width == 2) return pack_blocks(out, values, rows, form.base, 2);
    return pack_singly(out, values, 0, rows, form, 0);
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static uint32_t pack_with_avx2(uint8_t *out, const int64_t *values, uint32_t rows, struct form form) {
    return pack_any(out, values, rows, form);
}
#endif

/* Returns the number of exceptions. */
static uint32_t pack(uint8_t *out, const int64_t *values, uint32_t rows, struct form form) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) return pack_with_avx2(out, values, rows, form);
#endif
    return pack_any(out, values, rows, form);
}

static uint8_t *encode_column(uint8_t *out, int64_t *values, uint32_t rows) {
    bool delta;
    struct form form = choose_form(values, rows, &delta);
    if (delta)
        for (uint32_t row = rows - 1; row; row--) values[row] = (uint64_t)values[row] - values[row - 1];
    uint8_t *next = out + sizeof(struct gv_column_header);
    uint32_t exceptions = pack(next, values, rows, form);
    if (form.width * rows + EXCEPTION_BYTES * exceptions > 8 * rows) {
        form.width = 8;
        exceptions = pack(next, values, rows, form);
    }
    struct gv_column_header header = {form.base, exceptions, form.width, delta};
    memcpy(out, &header, sizeof header);
    next = mempcpy(next + form.width * rows, exception_rows, exceptions * sizeof *exception_rows);
    for (uint32_t i = 0; i < exceptions; i++) next = mempcpy(next, &values[exception_rows[i]], 8);
    return next;
}

uint8_t *gv_encode_table(uint8_t *out, enum gv_table table, int64_t *values, size_t stride, int columns, uint32_t rows) {
    if (!rows) return out;
    struct gv_table_header header = {table, columns, rows};
    out = mempcpy(out, &header, sizeof header);
    for (int column = 0; column < columns; column++) out = encode_column(out, values + column * stride, rows);
    return out;
}
