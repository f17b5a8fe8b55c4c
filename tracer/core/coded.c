#include "core/coded.h"

#include <string.h>

struct bits {
    uint8_t *out;
    uint64_t held;
    int count; /* of the held bits, fewer than 8 */
};

static int length_of(uint64_t number) { return number ? 64 - __builtin_clzll(number) : 0; }

/* The lowest `count` bits of the number. */
static void put(struct bits *bits, uint64_t number, int count) {
    for (int part; count > 0; count -= part, number >>= part) {
        part = gv_least(count, 32);
        bits->held |= (number & ((UINT64_C(1) << part) - 1)) << bits->count;
        for (bits->count += part; bits->count >= 8; bits->count -= 8, bits->held >>= 8) *bits->out++ = bits->held;
    }
}

static void put_code(struct bits *bits, uint64_t number, int order) {
    int extra = gv_most(length_of(number) - order, 0);
    put(bits, 0, extra);
    put(bits, 1, 1);
    put(bits, number, order + gv_most(extra - 1, 0));
}

static void put_signed(struct bits *bits, int64_t number) {
    uint64_t folded = (uint64_t)number << 1 ^ (uint64_t)(number >> 63);
    put_code(bits, length_of(folded), GV_LENGTH_ORDER);
    put(bits, folded, length_of(folded) - 1);
}

struct form {
    bool delta, constant;
    int order;
    int64_t base, cost; /* in bits */
};

static int64_t term(const int64_t *values, uint32_t row, bool delta) { return (uint64_t)values[row] - (delta ? values[row - 1] : 0); }

static struct form best_form(const int64_t *values, uint32_t rows, bool delta) {
    struct form form = {.delta = delta, .base = INT64_MAX};
    for (uint32_t row = delta; row < rows; row++) form.base = gv_least(form.base, term(values, row, delta));
    int64_t with_length[65] = {0}, longer = rows - delta, cost = 0;
    for (uint32_t row = delta; row < rows; row++) {
        int length = length_of((uint64_t)term(values, row, delta) - form.base);
        with_length[length]++;
        cost += length ? 2 * length : 1;
    }
    longer -= with_length[0];
    form.constant = !longer;
    form.cost = form.constant ? 0 : cost;
    /* A further order adds a bit to each number that fitted, and takes one from each that still does not. */
    for (int order = 1; longer && order < 64; order++) {
        cost += rows - delta - longer;
        cost -= longer -= with_length[order];
        if (cost < form.cost) form.cost = cost, form.order = order;
    }
    form.cost += delta * length_of(form.base < 0 ? ~form.base : form.base);
    return form;
}

static void code_column(struct bits *bits, const int64_t *values, uint32_t rows) {
    struct form form = best_form(values, rows, false), stepped = form.constant ? form : best_form(values, rows, true);
    if (stepped.cost < form.cost) form = stepped;
    put(bits, form.delta, 1);
    put(bits, form.constant, 1);
    if (form.delta) put_signed(bits, values[0]);
    put_signed(bits, form.base);
    if (form.constant) return;
    put(bits, form.order, GV_ORDER_BITS);
    for (uint32_t row = form.delta; row < rows; row++) put_code(bits, (uint64_t)term(values, row, form.delta) - form.base, form.order);
}

uint8_t *gv_code_table(uint8_t *out, enum gv_table table, const int64_t *values, size_t stride, int columns, uint32_t rows) {
    if (!rows) return out;
    out = mempcpy(out, &(struct gv_table_header){table, GV_CODED + columns, rows}, sizeof(struct gv_table_header));
    struct bits bits = {.out = out + sizeof(uint32_t)};
    for (int column = 0; column < columns; column++) code_column(&bits, values + column * stride, rows);
    put(&bits, 0, -bits.count & 7);
    memcpy(out, &(uint32_t){bits.out - out - sizeof(uint32_t)}, sizeof(uint32_t));
    return bits.out;
}
