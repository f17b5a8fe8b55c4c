/* A column's form is chosen from a few of its rows, so that each value is touched only once. A bad choice
 * costs space and never data: whatever does not fit becomes an exception. */
#include "core/columns.h"

#include <string.h>

#define PROBES 32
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

/* Most columns are constant: test eight rows at a time. */
static uint32_t find_others(const int64_t *values, uint32_t rows, int64_t usual) {
    uint32_t exceptions = 0;
    for (size_t first = 0; first < rows; first += 8) {
        const int64_t *v = values + first;
        if (first + 8 <= rows && !((v[0] ^ usual) | (v[1] ^ usual) | (v[2] ^ usual) | (v[3] ^ usual) | (v[4] ^ usual) |
                                   (v[5] ^ usual) | (v[6] ^ usual) | (v[7] ^ usual)))
            continue;
        for (size_t row = first; row < rows && row < first + 8; row++)
            if (values[row] != usual) exception_rows[exceptions++] = row;
    }
    return exceptions;
}

static uint32_t pack(uint8_t *out, const int64_t *values, uint32_t rows, struct form form) {
    if (!form.width) return find_others(values, rows, form.base);
    uint64_t largest = largest_of(form.width);
    uint32_t exceptions = 0;
    for (uint32_t row = 0; row < rows; row++, out += form.width) {
        uint64_t offset = values[row] - form.base;
        if (GV_UNLIKELY(offset > largest)) exception_rows[exceptions++] = row;
        memcpy(out, &offset, 8); /* the next row overwrites the excess */
    }
    return exceptions;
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
