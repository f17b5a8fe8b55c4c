#include "device/kernels.h"

#include <stdlib.h>
#include <string.h>

#include "core/map.h"
#include "core/nodes.h"
#include "core/state.h"

#define MAX_KERNELS 32768 /* a program that compiles kernels as it runs may never stop */
#define CACHE_BITS 12
#define SEPARATORS ", \t\n"

struct gv_launcher {
    struct gv_launcher *next;
    const struct gv_function *plain;
    struct gv_function named;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gv_map kernels;
static struct gv_kernel other_kernels = {.name = "(other kernels)"};

static bool is_communication(const char *name) {
    static const char *const known[] = {
#define COMM_KERNEL(part) part,
#include "comm_kernels.h"
    };
    for (size_t i = 0; i < GV_LENGTH(known); i++)
        if (strstr(name, known[i])) return true;
    for (const char *added = getenv("GVARP_COMM_KERNELS"); added && *(added += strspn(added, SEPARATORS));) {
        size_t length = strcspn(added, SEPARATORS);
        if (memmem(name, strlen(name), added, length)) return true;
        added += length;
    }
    return false;
}

static struct gv_kernel *add(uint64_t key, const char *name) {
    size_t length = strnlen(name, GV_MAX_NAME_BYTES + 1);
    struct gv_kernel *kernel = kernels.count < MAX_KERNELS ? calloc(1, sizeof *kernel + length + 1) : NULL;
    if (!kernel || !gv_map_put(&kernels, key, (uintptr_t)kernel)) {
        free(kernel);
        gv_warn("there are over %d kernel names; further ones are recorded as \"%s\".", MAX_KERNELS, other_kernels.name);
        return &other_kernels;
    }
    kernel->name = memcpy(kernel + 1, name, length);
    kernel->communicates = is_communication(name);
    kernel->listed = gv_listed_kernel(name);
    return kernel;
}

static GV_COLD struct gv_kernel *look_up(const char *name) {
    if (!gv_tracing()) return &other_kernels; /* after a fork, the lock may be held */
    GV_PROTECT_CALLER;
    uint64_t key = gv_hash_text(0, name);
    pthread_mutex_lock(&lock);
    struct gv_kernel *kernel = (void *)(uintptr_t)gv_map_get(&kernels, key);
    if (!kernel) kernel = add(key, name);
    pthread_mutex_unlock(&lock);
    return kernel;
}

struct gv_kernel *gv_kernel_named(const char *name) {
    static _Atomic(struct gv_kernel *) by_address[1 << CACHE_BITS];
    if (!name || !*name) name = "(unnamed kernel)";
    size_t slot = gv_hash(0, (uintptr_t)name) >> (64 - CACHE_BITS);
    struct gv_kernel *kernel = GV_LOAD(by_address[slot], acquire);
    /* The address alone will not do: a module that is unloaded leaves it to another name. */
    if (kernel && !strncmp(kernel->name, name, GV_MAX_NAME_BYTES)) return kernel;
    kernel = look_up(name);
    GV_STORE(by_address[slot], kernel, release);
    return kernel;
}

const struct gv_function *gv_kernel_launcher(struct gv_kernel *kernel, const struct gv_function *function) {
    for (;;) {
        struct gv_launcher *first = GV_LOAD(kernel->launchers, acquire), *launcher;
        for (launcher = first; launcher; launcher = launcher->next)
            if (launcher->plain == function) return &launcher->named;
        GV_PROTECT_CALLER;
        if (!(launcher = malloc(sizeof *launcher))) return function;
        *launcher = (struct gv_launcher){first, function, {function->name, function->kind, kernel->name}};
        if (!atomic_compare_exchange_strong(&kernel->launchers, &first, launcher)) free(launcher);
    }
}

uint32_t gv_kernel_node(struct gv_kernel *kernel, bool has_parameters, bool communicates) {
    const struct gv_listed_kernel *listed = communicates ? NULL : kernel->listed;
    const char *parameters = NULL;
    if (listed && (has_parameters || !listed->critical_count)) parameters = listed->data_dependent ? "data_dependent" : "complete";
    return gv_device_node(&kernel->nodes[communicates ? 2 : !!parameters], communicates ? GV_KIND_COMM_KERNEL : GV_KIND_KERNEL,
                          kernel->name, parameters);
}
