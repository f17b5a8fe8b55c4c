/* Decodes the columns of a coded table, as format.h describes them. */
#include "common.h"

/* Zeros follow its last byte. They end no code, so a table that is cut short reads as damaged. */
struct bits {
    const char *data;
    int64_t bytes, at; /* `at` counts bits */
};

/* At least the next 56. */
static inline uint64_t peek(const struct bits *bits)
{
    uint64_t word = 0;
    const int64_t byte = bits->at >> 3;
    if (byte + 8 <= bits->bytes)
        memcpy(&word, bits->data + byte, 8);
    else if (byte < bits->bytes)
        memcpy(&word, bits->data + byte, bits->bytes - byte);
    return word >> (bits->at & 7);
}

static inline uint64_t take(struct bits *bits, int count)
{
    uint64_t number = 0;
    for (int done = 0, part; done < count; done += part, bits->at += part) {
        part = least(count - done, 56);
        number |= (peek(bits) & (((uint64_t)1 << part) - 1)) << done;
    }
    return number;
}

static inline uint64_t fail(struct bits *bits)
{
    bits->at = 8 * bits->bytes + 1;
    return 0;
}

static inline uint64_t take_code(struct bits *bits, int order)
{
    int extra = __builtin_ctzll(peek(bits) | (uint64_t)1 << 56);
    if (extra == 56)
        extra += __builtin_ctzll(peek(&(struct bits){bits->data, bits->bytes, bits->at + 56}) | (uint64_t)1 << 56);
    if (order + extra > 64)
        return fail(bits);
    bits->at += extra + 1;
    return extra ? take(bits, order + extra - 1) | (uint64_t)1 << (order + extra - 1) : take(bits, order);
}

static int64_t take_signed(struct bits *bits)
{
    const uint64_t length = take_code(bits, GV_LENGTH_ORDER);
    if (length > 64)
        return fail(bits);
    const uint64_t folded = length ? take(bits, length - 1) | (uint64_t)1 << (length - 1) : 0;
    return folded >> 1 ^ -(folded & 1);
}

bool decode_coded(int64_t *values, int64_t stride, int64_t columns, int64_t rows, const char *data, int64_t bytes)
{
    struct bits bits = {data, bytes, 0};
    for (int64_t *column = values; rows && columns--; column += stride) {
        const bool delta = take(&bits, 1), constant = take(&bits, 1);
        int64_t sum = column[0] = delta ? take_signed(&bits) : 0;
        const int64_t base = take_signed(&bits), order = constant ? 0 : take(&bits, GV_ORDER_BITS);
        for (int64_t row = delta; row < rows; row++) {
            const int64_t term = base + (constant ? 0 : take_code(&bits, order));
            column[row] = delta ? sum += term : term;
        }
    }
    return bits.at <= 8 * bytes;
}
