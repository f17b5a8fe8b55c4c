#include "core/next.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base.h"

#define CACHE_BITS 12
#define MAX_PROBES 16

static struct binding {
    const char *name;
    void *caller, *function;
} *_Atomic bindings[1 << CACHE_BITS];

static bool is_ours(void *function) {
    Dl_info theirs, ours;
    return dladdr(function, &theirs) && dladdr(bindings, &ours) && theirs.dli_fbase == ours.dli_fbase;
}

/* Searches a loaded object and its dependencies. One that has the function stays open, since we remember the answer. */
static void *find_from(const char *path, const char *name) {
    void *object = *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!object) return NULL;
    void *function = dlsym(object, name);
    if (function && !is_ours(function)) return function;
    dlclose(object);
    return NULL;
}

struct nth_object {
    int remaining;
    char path[PATH_MAX];
};

static int copy_nth_path(struct dl_phdr_info *object, size_t size, void *argument) {
    (void)size;
    struct nth_object *nth = argument;
    if (nth->remaining-- > 0) return 0;
    snprintf(nth->path, sizeof nth->path, "%s", object->dlpi_name);
    return 1;
}

/* The loader's own order: the global scope, then the caller's. Python loads extensions with local scope, and two of them
 * may each bring a copy of a library. A call through a pointer has a caller without either; then any copy will do. */
static GV_COLD void *find(const char *name, void *caller) {
    GV_PROTECT_CALLER;
    Dl_info place;
    void *function = dlsym(RTLD_NEXT, name);
    if (function && dladdr(function, &place)) find_from(place.dli_fname, name); /* keeps it loaded */
    if (!function && dladdr(caller, &place)) function = find_from(place.dli_fname, name);
    for (int index = 1; !function; index++) {
        struct nth_object nth = {.remaining = index}; /* opened outside the iteration, which holds a lock of the loader */
        if (!dl_iterate_phdr(copy_nth_path, &nth)) break;
        function = find_from(nth.path, name);
    }
    dlerror(); /* our failed look-ups are not the program's */
    return function;
}

static GV_COLD void remember(struct binding *_Atomic *slot, struct binding found) {
    GV_PROTECT_CALLER;
    struct binding *binding = malloc(sizeof *binding), *none = NULL;
    if (!binding) return;
    *binding = found;
    if (!atomic_compare_exchange_strong(slot, &none, binding)) free(binding);
}

void *gv_next_function(const char *name, void *caller) {
    size_t first = gv_hash((uintptr_t)name << 16, (uintptr_t)caller) >> (64 - CACHE_BITS);
    for (size_t i = 0; i < MAX_PROBES; i++) {
        struct binding *_Atomic *slot = &bindings[(first + i) % GV_LENGTH(bindings)];
        struct binding *binding = GV_LOAD(*slot, acquire);
        if (binding && binding->name == name && binding->caller == caller) return binding->function;
        if (binding) continue;
        void *function = find(name, caller);
        if (function) remember(slot, (struct binding){name, caller, function});
        return function;
    }
    return find(name, caller);
}
