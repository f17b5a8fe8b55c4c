/* Finds ROCm's libraries. gvarp/rocm/libraries.py searches in the same order. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hip/hip.h"

#define MODE (RTLD_LAZY | RTLD_LOCAL)

struct search {
    const char *prefix;
    char path[PATH_MAX];
};

static int match(struct dl_phdr_info *file, size_t size, void *argument) {
    (void)size;
    struct search *search = argument;
    if (strncmp(basename(file->dlpi_name), search->prefix, strlen(search->prefix))) return 0;
    snprintf(search->path, sizeof search->path, "%s", file->dlpi_name);
    return 1;
}

void *gv_rocm_loaded(const char *prefix) {
    struct search search = {.prefix = prefix};
    /* It is opened outside the iteration, which holds a lock of the loader. */
    return dl_iterate_phdr(match, &search) ? dlopen(search.path, MODE | RTLD_NOLOAD) : NULL;
}

/* `directory` is `length` bytes long and ends where `separator` begins. */
static void *open_in(const char *directory, int length, const char *separator, const char *name, const char *suffix) {
    const char *suffixes[] = {suffix, ".so"}; /* PyTorch's wheel has only the second */
    void *library = NULL;
    for (size_t i = 0; i < GV_LENGTH(suffixes) && !library; i++) {
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%.*s%s%s%s", length, directory, separator, name, suffixes[i]) < PATH_MAX)
            library = dlopen(path, MODE);
    }
    return library;
}

void *gv_rocm_load_beside(const char *name, const char *suffix, const void *beside) {
    char prefix[NAME_MAX];
    snprintf(prefix, sizeof prefix, "%s.so", name);
    void *library = gv_rocm_loaded(prefix);
    Dl_info place;
    const char *slash = !library && dladdr(beside, &place) ? strrchr(place.dli_fname, '/') : NULL;
    return slash ? open_in(place.dli_fname, slash - place.dli_fname, "/", name, suffix) : library;
}

void *gv_rocm_load(const char *name, const char *suffix, const void *beside) {
    const char *root = getenv("ROCM_PATH");
    if (!root || !*root) root = "/opt/rocm";
    /* Its own release first: a machine often has several. */
    void *library = gv_rocm_load_beside(name, suffix, beside);
    if (!library) library = open_in("", 0, "", name, suffix);
    return library ? library : open_in(root, strlen(root), "/lib/", name, suffix);
}

bool gv_rocprof_runs(void) { return gv_rocm_loaded("librocprofiler-sdk-tool") || gv_rocm_loaded("libroctracer_tool"); }
