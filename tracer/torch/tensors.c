/* Reads a tensor's size from its TensorImpl. The fields before the sizes differ between releases, so the sizes are
 * found by their pattern: the number of dimensions, that many lengths, and further on the product of those. */
#include "torch/abi.h"

/* In words of 8 bytes. */
#define FIRST_PLACE 6
#define LAST_PLACE 9
#define INLINE_DIMENSIONS 5
#define TO_ELEMENTS (1 + 2 * INLINE_DIMENSIONS + 1) /* past the count, the lengths, the strides and the offset */
#define MAX_DIMENSIONS 64

/* What follows the number of elements. */
struct kind {
    uint16_t scalar_type;
    int8_t device_type, device_index;
    uint8_t has_device;
};

static int64_t element_bytes(unsigned scalar_type) {
    static const uint8_t by_type[] = {1, 1, 2, 4, 8, 2, 4, 8, 4, 8, 16, 1, 1, 1, 4, 2, 1, 1, 1, 1, 1, 1, 2, 1, 1, 1, 1, 2, 4, 8};
    return scalar_type < GV_LENGTH(by_type) ? by_type[scalar_type] : 1; /* the later types have 8 bits or fewer */
}

static bool sizes_begin_at(const int64_t *words) {
    uint64_t dimensions = words[0], product = 1;
    if (dimensions > MAX_DIMENSIONS || ((const struct kind *)&words[TO_ELEMENTS + 1])->has_device != 1) return false;
    if (dimensions > INLINE_DIMENSIONS) return true; /* the lengths lie elsewhere; no address is so small a number */
    for (uint64_t i = 1; i <= dimensions; i++) product *= words[i];
    return product == (uint64_t)words[TO_ELEMENTS];
}

struct torch_size torch_size_of(const struct torch_tensor *tensor) {
    const int64_t *words = tensor->implementation;
    for (int place = FIRST_PLACE; words && place <= LAST_PLACE; place++) {
        if (!sizes_begin_at(words + place)) continue;
        int64_t elements = words[place + TO_ELEMENTS];
        const struct kind *kind = (const void *)&words[place + TO_ELEMENTS + 1];
        return (struct torch_size){elements, elements * element_bytes(kind->scalar_type), !kind->device_type};
    }
    return (struct torch_size){0};
}

int64_t torch_bytes_of_all(const struct torch_vector *tensors) {
    int64_t bytes = 0;
    for (const struct torch_tensor *tensor = tensors->begin; tensor != tensors->end; tensor++) bytes += torch_size_of(tensor).bytes;
    return bytes;
}
