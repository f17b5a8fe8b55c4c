#include "core/papi.h"

#include <dlfcn.h>

static struct {
    int (*library_init)(int);
    int (*thread_init)(unsigned long (*)(void));
    int (*unregister_thread)(void);
    int (*create_eventset)(int *);
    int (*add_named_event)(int, const char *);
    int (*start)(int);
    int (*read)(int, long long *);
    int (*stop)(int, long long *);
    int (*cleanup_eventset)(int);
    int (*destroy_eventset)(int *);
} papi;

static unsigned long thread_id(void) { return (unsigned long)pthread_self(); }

/* PAPI accepts only its own major and minor version, and has no call that tells it. */
static bool initialize(void) {
    for (int major = 9; major >= 5; major--)
        for (int minor = 0; minor <= 9; minor++) {
            int version = major << 24 | minor << 16;
            if (papi.library_init(version) == version) return !papi.thread_init(thread_id);
        }
    return false;
}

static bool load(void) {
    /* A thread runs one event set at a time, so a program that uses PAPI keeps it to itself. */
    if (dlsym(RTLD_DEFAULT, "PAPI_library_init")) return false;
    static const char *const names[] = {"libpapi.so",     "libpapi.so.7.2", "libpapi.so.7.1", "libpapi.so.7.0",
                                        "libpapi.so.6.0", "libpapi.so.5.7", "libpapi.so.5"};
    void *library = NULL;
    for (size_t i = 0; !library && i < GV_LENGTH(names); i++) library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
#define FIND(name) (papi.name = dlsym(library, "PAPI_" #name))
    return library && FIND(library_init) && FIND(thread_init) && FIND(unregister_thread) && FIND(create_eventset) &&
           FIND(add_named_event) && FIND(start) && FIND(read) && FIND(stop) && FIND(cleanup_eventset) &&
           FIND(destroy_eventset) && initialize();
}

static bool loaded;

static void load_once(void) {
    loaded = load();
    dlerror(); /* not the program's error */
}

bool gv_papi_load(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    return loaded;
}

static void destroy(int set) {
    papi.cleanup_eventset(set);
    papi.destroy_eventset(&set);
    papi.unregister_thread();
}

int gv_papi_open(const char *const *names, int count) {
    int set = GV_PAPI_NONE, added = 0;
    if (!gv_papi_load() || papi.create_eventset(&set)) return GV_PAPI_NONE;
    while (added < count && !papi.add_named_event(set, names[added])) added++;
    if (added == count && !papi.start(set)) return set;
    destroy(set);
    return GV_PAPI_NONE;
}

bool gv_papi_read(int set, int64_t *values) { return !papi.read(set, (long long *)values); }

void gv_papi_close(int set) {
    long long values[GV_MAX_COUNTERS];
    papi.stop(set, values);
    destroy(set);
}
