/* Sixteen bytes a step, each through a table of its own, so that the look-ups overlap. */
#include "core/crc.h"

#include <string.h>

#define POLYNOMIAL 0xedb88320
#define STEP 16

/* tables[n][b]: the remainder of byte b followed by n zero bytes */
static uint32_t tables[STEP][256];

static void build_tables(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (int zeros = 0; zeros < STEP; zeros++) {
            for (int bit = 0; bit < 8; bit++) remainder = remainder >> 1 ^ (remainder & 1 ? POLYNOMIAL : 0);
            tables[zeros][byte] = remainder;
        }
    }
}

GV_INLINE uint32_t fold(uint32_t word, int zeros) {
    return tables[zeros + 3][word & 255] ^ tables[zeros + 2][word >> 8 & 255] ^ tables[zeros + 1][word >> 16 & 255] ^
           tables[zeros][word >> 24];
}

uint32_t gv_crc32(const void *data, size_t bytes) {
    if (!tables[0][1]) build_tables();
    const uint8_t *next = data;
    uint32_t crc = UINT32_MAX;
    for (; bytes >= STEP; bytes -= STEP, next += STEP) {
        uint32_t words[4];
        memcpy(words, next, STEP);
        crc = fold(words[3], 0) ^ fold(words[2], 4) ^ fold(words[1], 8) ^ fold(words[0] ^ crc, 12);
    }
    while (bytes--) crc = crc >> 8 ^ tables[0][(crc ^ *next++) & 255];
    return ~crc;
}
