/* Our use of CUPTI, from the driver's call of InitializeInjection to the last flush. */
#include <stdio.h>
#include <stdlib.h>

#include "core/clock.h"
#include "core/state.h"
#include "cuda/source.h"

#define CLOCK_ATTEMPTS 3 /* one of these is not interrupted */
#define VERSION_THAT_CANNOT_REST 130000 /* CUDA 13.0's first CUPTI can deadlock as its records of kernels are switched off */

typedef void request_buffer(uint8_t **buffer, size_t *bytes, size_t *most_records);
typedef void return_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t bytes, size_t valid_bytes);

#define FUNCTIONS(X) \
    X(Subscribe, void **, __typeof__(gv_cuda_on_call) *, void *) \
    X(Unsubscribe, void *) \
    X(GetCallbackName, int, uint32_t, const char **) \
    X(EnableCallback, uint32_t, void *, int, uint32_t) \
    X(GetResultString, int, const char **) \
    X(GetLastError, void) \
    X(GetVersion, uint32_t *) \
    X(GetTimestamp, uint64_t *) \
    X(ActivityRegisterCallbacks, request_buffer *, return_buffer *) \
    X(ActivityEnable, int) \
    X(ActivityDisable, int) \
    X(ActivityFlushAll, uint32_t) \
    X(ActivityGetNextRecord, uint8_t *, size_t, void **) \
    X(ActivityGetNumDroppedRecords, void *, uint32_t, size_t *)

#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
static struct {
    FUNCTIONS(DECLARE)
} cupti;

static const int kinds[] = {GV_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, GV_CUPTI_ACTIVITY_KIND_MEMCPY,
                            GV_CUPTI_ACTIVITY_KIND_MEMCPY2, GV_CUPTI_ACTIVITY_KIND_MEMSET};
static void *subscriber;
static bool called_early;
static _Atomic enum { UNUSED, STARTING, TRACING, YIELDED } state;

/* CUPTI could be given our clock, but would keep it for the next profiler. */
static int64_t clock_offset_ns(void) {
    int64_t offset_ns = 0, narrowest_ns = INT64_MAX;
    for (int attempt = 0; attempt < CLOCK_ATTEMPTS; attempt++) {
        uint64_t theirs_ns = 0;
        int64_t before_ns = gv_clock_ns(CLOCK_MONOTONIC);
        cupti.GetTimestamp(&theirs_ns);
        int64_t width_ns = gv_clock_ns(CLOCK_MONOTONIC) - before_ns;
        if (width_ns >= narrowest_ns) continue;
        narrowest_ns = width_ns;
        offset_ns = before_ns + width_ns / 2 - theirs_ns;
    }
    return offset_ns;
}

static void on_request(uint8_t **buffer, size_t *bytes, size_t *most_records) {
    GV_PROTECT_CALLER;
    *buffer = gv_cuda_lend_buffer();
    *bytes = *buffer ? GV_CUPTI_BUFFER_BYTES : 0;
    *most_records = 0;
}

static void count_dropped(void *context, uint32_t stream) {
    size_t dropped = 0;
    if (!cupti.ActivityGetNumDroppedRecords(context, stream, &dropped)) gv_device_lost(dropped);
}

static void on_return(void *context, uint32_t stream, uint8_t *buffer, size_t bytes, size_t valid_bytes) {
    GV_PROTECT_CALLER;
    (void)bytes;
    gv_cuda_take_buffer(buffer, valid_bytes, cupti.ActivityGetNextRecord, clock_offset_ns());
    count_dropped(context, stream);
}

static void flush(bool last) {
    cupti.ActivityFlushAll(last ? GV_CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
    if (!last) gv_cuda_read_withheld(cupti.ActivityGetNextRecord, clock_offset_ns);
    if (last) count_dropped(NULL, 0);
    gv_cuda_list_gpus();
}

static bool load(void *library) {
    bool complete = true;
#define LOAD(name, ...) complete &= (cupti.name = gv_cuda_symbol(library, "cupti" #name)) != NULL;
    FUNCTIONS(LOAD)
    return complete;
}

static void disable_records(void) {
    for (size_t i = 0; i < GV_LENGTH(kinds); i++) cupti.ActivityDisable(kinds[i]);
}

static void switch_resting_calls(bool on) {
    for (uint32_t id = 1; id < GV_MAX_CALLBACK_ID; id++)
        if (gv_cuda_call_rests(id)) cupti.EnableCallback(on, subscriber, GV_CUPTI_CB_DOMAIN_DRIVER_API, id);
}

/* A callback is switched off only when none of its calls is being recorded, or that call's return would be missed.
 *
 * Once a window has switched records on in an existing context, a resting CUPTI (12.9 to 13.5) still costs each launch
 * about 0.6 us. Only cuptiFinalize would end that, and it is not safe: it waits for every running kernel, and it crashes
 * any other thread that has lost its core in a callback. */
static bool rest(bool resting) {
    if (state != TRACING) return true;
    if (!gv_cuda_calls_rest(resting) && resting) return false;
    if (resting) disable_records();
    switch_resting_calls(!resting);
    for (size_t i = 0; !resting && i < GV_LENGTH(kinds); i++) cupti.ActivityEnable(kinds[i]);
    return true;
}

static struct gv_device_source source = {flush, gv_cuda_sample_gpus, rest};

static int subscribe(void) {
    int error = cupti.Subscribe(&subscriber, gv_cuda_on_call, NULL);
    if (error) return error;
    error = cupti.ActivityRegisterCallbacks(on_request, on_return);
    for (size_t i = 0; !error && i < GV_LENGTH(kinds); i++) error = cupti.ActivityEnable(kinds[i]);
    for (uint32_t id = 1; !error && id < GV_MAX_CALLBACK_ID; id++) {
        const char *name = NULL;
        if (!cupti.GetCallbackName(GV_CUPTI_CB_DOMAIN_DRIVER_API, id, &name) && name && gv_cuda_register_call(id, name))
            cupti.EnableCallback(1, subscriber, GV_CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
    if (error) disable_records(), cupti.Unsubscribe(subscriber);
    return error;
}

static void explain(int error) {
    const char *name = "an unknown error";
    char why[256];
    cupti.GetResultString(error, &name);
    snprintf(why, sizeof why, "CUPTI answered %s, so CUDA is not traced. %s", name,
             error == GV_CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
                 ? "Another profiler holds it; run one at a time."
                 : "Put a CUPTI that knows this GPU, and is no newer than the driver, on LD_LIBRARY_PATH.");
    gv_device_unavailable(why);
}

static bool start(void) {
    void *driver = gv_open_cuda_driver();
    if (!load(gv_open_cupti(gv_cuda_driver_version(driver)))) {
        gv_device_unavailable("no CUPTI of CUDA 12 or 13 was found that suits the driver, so CUDA is not traced. Put libcupti.so's "
                              "directory on LD_LIBRARY_PATH; `gvarp doctor` tells how to get it.");
        return false;
    }
    gv_cuda_calls_start(driver);
    gv_cuda_gpus_start(driver);
    uint32_t version = 0;
    cupti.GetVersion(&version);
    if (version == VERSION_THAT_CANNOT_REST) source.rest = NULL;
    int error = subscribe();
    if (error) explain(error);
    cupti.GetLastError(); /* ids that name no function are not the next profiler's errors */
    if (!error) gv_device_start(&source);
    return !error;
}

/* The driver calls this in cuInit, because jsirun names this library in CUDA_INJECTION64_PATH. */
GV_EXPORT int InitializeInjection(void) {
    GV_PROTECT_CALLER;
    __typeof__(+state) before = UNUSED;
    called_early = gv_state == GV_UNLOADED;
    if (!gv_device_wanted()) return 1;
    if (atomic_compare_exchange_strong(&state, &before, STARTING)) state = start() ? TRACING : UNUSED;
    else if (before == YIELDED)
        gv_device_unavailable("the program's own profiler holds CUPTI, so CUDA is not traced. Switch that profiler off.");
    return 1;
}

/* The constructors of the program's libraries run ahead of ours, and one of them may start CUDA. */
__attribute__((constructor(102))) static void start_late(void) {
    if (called_early) InitializeInjection();
}

void gv_cuda_yield(void) {
    __typeof__(+state) before = state;
    if (before == STARTING || !atomic_compare_exchange_strong(&state, &before, YIELDED)) return;
    if (before != TRACING || !gv_device_wanted()) return;
    GV_PROTECT_CALLER;
    gv_cuda_calls_stop();
    disable_records();
    gv_device_stop(&source);
    disable_records(); /* a window may have opened meanwhile */
    cupti.Unsubscribe(subscriber);
    gv_warn("--accl: the program started a profiler of its own, and CUPTI serves only one, so CUDA is not traced from there on. "
            "Switch that profiler off to trace the whole run.");
}
