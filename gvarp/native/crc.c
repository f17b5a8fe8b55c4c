/* zlib's CRC-32, which the tracer includes too. It takes sixteen bytes a step: by carry-less multiplication where the
 * core has it, else each byte through a table of its own. */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#include <wmmintrin.h>
#endif

#define POLYNOMIAL 0xedb88320
#define STEP 16

/* tables[n][b]: the remainder of byte b followed by n zero bytes */
static uint32_t tables[STEP][256];
__attribute__((unused)) static bool multiplies;

static void build_tables(void) {
#ifdef __x86_64__
    unsigned unused, features;
    multiplies = __get_cpuid(1, &unused, &unused, &features, &unused) && features & bit_PCLMUL;
#endif
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (int zeros = 0; zeros < STEP; zeros++) {
            for (int bit = 0; bit < 8; bit++) remainder = remainder >> 1 ^ (remainder & 1 ? POLYNOMIAL : 0);
            tables[zeros][byte] = remainder;
        }
    }
}

static inline uint32_t fold(uint32_t word, int zeros) {
    return tables[zeros + 3][word & 255] ^ tables[zeros + 2][word >> 8 & 255] ^ tables[zeros + 1][word >> 16 & 255] ^
           tables[zeros][word >> 24];
}

static uint32_t add_step(uint32_t crc, const uint8_t *step) {
    uint32_t words[4];
    memcpy(words, step, STEP);
    return fold(words[3], 0) ^ fold(words[2], 4) ^ fold(words[1], 8) ^ fold(words[0] ^ crc, 12);
}

#ifdef __x86_64__
/* Reduces the steps to a single one with the same remainder. The factors are x^160 and x^96 modulo the polynomial, reflected,
 * which move the two halves of a step on by one step. */
__attribute__((target("pclmul"))) static uint32_t multiply_steps(uint32_t crc, const uint8_t *next, size_t steps) {
    const __m128i factors = _mm_set_epi64x(0x0ccaa009e, 0x1751997d0);
    const __m128i_u *step = (const __m128i_u *)next;
    __m128i sum = _mm_loadu_si128(step) ^ _mm_cvtsi32_si128(crc);
    while (--steps) sum = _mm_clmulepi64_si128(sum, factors, 0x00) ^ _mm_clmulepi64_si128(sum, factors, 0x11) ^ _mm_loadu_si128(++step);
    return add_step(0, (const uint8_t *)&sum);
}
#endif

uint32_t gv_crc32(const void *data, size_t bytes) {
    if (!tables[0][1]) build_tables();
    const uint8_t *next = data;
    uint32_t crc = UINT32_MAX;
#ifdef __x86_64__
    if (multiplies && bytes >= STEP) {
        crc = multiply_steps(crc, next, bytes / STEP);
        next += bytes - bytes % STEP;
        bytes %= STEP;
    }
#endif
    for (; bytes >= STEP; bytes -= STEP, next += STEP) crc = add_step(crc, next);
    while (bytes--) crc = crc >> 8 ^ tables[0][(crc ^ *next++) & 255];
    return ~crc;
}
