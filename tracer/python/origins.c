#include "python/origins.h"

#include <string.h>

#define MEMORY_BITS 14
#define ORIGIN_MASK 31

static const char *const plumbing_packages[] = {"torch", "mpi4py", "mpi4jax", "cupy",  "cupyx", "jax",  "jaxlib",
                                                "numpy", "numba",  "numba_cuda", "triton", "cuda",  "nvtx", "cffi"};
static const char *const loaders[] = {"/torch/utils/data/", "/torchdata/", "/webdataset/", "/grain/", "/datasets/iterable_dataset.py",
                                      "/tensorflow/python/data/", "/nvidia/dali/", "/ray/data/", "/litdata/"};

static bool is_one_of(const char *word, size_t length, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strlen(words[i]) == length && !strncmp(word, words[i], length)) return true;
    return false;
}

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

static enum py_origin origin_of_file(const char *file) {
    if (*file == '<') return !strcmp(file, "<string>") || !strcmp(file, "<stdin>") ? PY_OWN : PY_PLUMBING;
    if (ends_with(file, "/gvarp/regions.py") || strstr(file, "/torchinductor_")) return PY_PLUMBING;
    const char *installed = strstr(file, "/site-packages/") ?: strstr(file, "/dist-packages/");
    if (installed) {
        const char *package = installed + strlen("/site-packages/");
        return is_one_of(package, strcspn(package, "/"), plumbing_packages, GV_LENGTH(plumbing_packages)) ? PY_PLUMBING : PY_LIBRARY;
    }
    bool standard = strstr(file, "/lib/python3.") || strstr(file, "/lib64/python3.");
    bool entry_point = strstr(file, "/bin/") && !ends_with(file, ".py");
    bool constructor_shim = !strcmp(file, "__init__"); /* from 3.13, around a class's __init__ once it is hot */
    return standard || entry_point || constructor_shim ? PY_PLUMBING : PY_OWN;
}

static bool is_loader(const char *file) {
    const char *package = strstr(file, "-packages/");
    for (size_t i = 0; package && i < GV_LENGTH(loaders); i++)
        if (!strncmp(package + strlen("-packages"), loaders[i], strlen(loaders[i]))) return true;
    return false;
}

static GV_COLD unsigned judge(const struct py_walk *walk, const struct py_frame *frame) {
    struct py_place place = py_place_of(walk, frame);
    return origin_of_file(place.file) | (is_loader(place.file) ? PY_LOADER : 0) | (strcmp(place.function, "generate") ? 0 : PY_GENERATES);
}

unsigned py_origin_of(const struct py_walk *walk, const struct py_frame *frame) {
    /* Each word holds the code's identity and its origin, so threads need no lock. With two places for each, two
     * functions of one stack do not keep pushing each other out. */
    static _Atomic uint64_t memory[1 << MEMORY_BITS];
    _Atomic uint64_t *pair = &memory[frame->code >> (64 - MEMORY_BITS) & ~1];
    uint64_t identity = frame->code & ~(uint64_t)ORIGIN_MASK, first = GV_LOAD(pair[0], relaxed), second = GV_LOAD(pair[1], relaxed);
    if ((first & ~(uint64_t)ORIGIN_MASK) == identity) return first & ORIGIN_MASK;
    if ((second & ~(uint64_t)ORIGIN_MASK) == identity) return second & ORIGIN_MASK;
    unsigned origin = judge(walk, frame);
    GV_STORE(pair[1], first, relaxed);
    GV_STORE(pair[0], identity | origin, relaxed);
    return origin;
}

bool py_called_by(unsigned origins) {
    struct py_walk walk = py_walk_from(py_own_state(), true);
    struct py_frame frame;
    while (py_next_frame(&walk, &frame))
        if (py_origin_of(&walk, &frame) & origins) return true;
    return false;
}
