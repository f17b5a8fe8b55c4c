#include "cuda/search.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *open_library(const char *path, int flags) {
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL | flags);
    if (!library) dlerror();
    return library;
}

void *gv_cuda_symbol(void *library, const char *name) {
    void *address = library ? dlsym(library, name) : NULL;
    if (library && !address) dlerror();
    return address;
}

void *gv_open_cuda_driver(void) { return open_library("libcuda.so.1", 0); }

int gv_cuda_driver_version(void *driver) {
    int (*get)(int *) = gv_cuda_symbol(driver, "cuDriverGetVersion"), version = 0;
    return get && !get(&version) ? version : 0;
}

struct loaded {
    const char *prefix;
    char path[PATH_MAX];
};

static int match(struct dl_phdr_info *file, size_t size, void *data) {
    (void)size;
    struct loaded *wanted = data;
    if (strncmp(basename(file->dlpi_name), wanted->prefix, strlen(wanted->prefix))) return 0;
    snprintf(wanted->path, sizeof wanted->path, "%s", file->dlpi_name);
    return 1;
}

void *gv_loaded_cupti(void) {
    struct loaded cupti = {.prefix = "libcupti"};
    return dl_iterate_phdr(match, &cupti) ? open_library(cupti.path, RTLD_NOLOAD) : NULL;
}

/* `pattern` is a directory that may hold wildcards, below `root`, which is taken literally. */
static void *open_in(const char *root, const char *pattern, int newest) {
    char escaped[2 * PATH_MAX], path[3 * PATH_MAX], *end = escaped;
    for (; *root && end < escaped + sizeof escaped - 2; *end++ = *root++)
        if (strchr("*?[\\", *root)) *end++ = '\\';
    *end = 0;
    void *library = NULL;
    for (int major = newest; !library && major >= GV_OLDEST_CUDA; major--) {
        glob_t found;
        snprintf(path, sizeof path, "%s/%s/libcupti.so.%d", escaped, pattern, major);
        if (glob(path, 0, NULL, &found)) continue;
        for (size_t i = found.gl_pathc; !library && i--;) library = open_library(found.gl_pathv[i], 0);
        globfree(&found);
    }
    return library;
}

/* `prefix` is a toolkit, or a Python or Conda environment. */
static void *open_under(const char *prefix, int newest) {
    static const char *const places[] = {
        "lib64", "lib", "extras/CUPTI/lib64", "lib/python3*/*-packages/nvidia/cu[0-9]*/lib",
        "lib/python3*/*-packages/nvidia/cuda_cupti/lib"};
    void *library = NULL;
    for (size_t i = 0; prefix && *prefix && !library && i < GV_LENGTH(places); i++) library = open_in(prefix, places[i], newest);
    return library;
}

static char *parent(char *path) {
    char *slash = strrchr(path, '/');
    *(slash ? slash : path) = 0;
    return path;
}

/* Should the program load CUPTI later, it gets ours under the same name, so ours should be its own. */
static void *open_beside_runtime(int newest) {
    static const char *const places[] = {".", "../../cuda_cupti/lib", "../extras/CUPTI/lib64", "../../../extras/CUPTI/lib64"};
    struct loaded runtime = {.prefix = "libcudart"};
    void *library = NULL;
    if (!dl_iterate_phdr(match, &runtime) || !*parent(runtime.path)) return NULL;
    for (size_t i = 0; !library && i < GV_LENGTH(places); i++) library = open_in(runtime.path, places[i], newest);
    return library;
}

static void *open_by_program(const char *program, int newest) {
    char *list = strdup(getenv("PATH") ? getenv("PATH") : ""), *rest = list, *directory, path[PATH_MAX];
    void *library = NULL;
    while (list && (directory = strtok_r(rest, ":", &rest))) {
        snprintf(path, sizeof path, "%s/%s", directory, program);
        if (*path != '/' || access(path, X_OK)) continue;
        library = open_under(parent(parent(path)), newest);
        break;
    }
    free(list);
    return library;
}

/* Where pip put gvarp, it may have put CUPTI. */
static void *open_beside_gvarp(int newest) {
    Dl_info self;
    char path[PATH_MAX];
    if (!dladdr(gv_open_cupti, &self) || !realpath(strstr(self.dli_fname, ".so") ? self.dli_fname : "/proc/self/exe", path)) return NULL;
    return open_under(parent(parent(path)), newest);
}

void *gv_open_cupti(int driver_version) {
    static const char *const variables[] = {"CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "VIRTUAL_ENV", "CONDA_PREFIX"};
    int newest = driver_version && driver_version / 1000 < GV_NEWEST_CUDA ? driver_version / 1000 : GV_NEWEST_CUDA;
    void *library = gv_loaded_cupti();
    if (!library) library = open_beside_runtime(newest);
    for (int major = newest; !library && major >= GV_OLDEST_CUDA; major--) {
        char name[32];
        snprintf(name, sizeof name, "libcupti.so.%d", major);
        library = open_library(name, 0);
    }
    for (size_t i = 0; !library && i < GV_LENGTH(variables); i++) library = open_under(getenv(variables[i]), newest);
    if (!library) library = open_by_program("nvcc", newest);
    if (!library) library = open_by_program("python3", newest);
    if (!library) library = open_beside_gvarp(newest);
    if (!library) library = open_under("/usr/local/cuda", newest);
    if (!library) library = open_in("/usr/local", "cuda-*/lib64", newest);
    if (!library) library = open_in("/usr/local", "cuda-*/extras/CUPTI/lib64", newest);
    return library;
}
