/* The roctracer back end: callbacks around the calls, and a pool of two buffers for the device's records. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "hip/hip.h"

#define BUFFER_BYTES (2 << 20) /* some ten thousand kernels with their names */
#define HOST_ONLY ", so only the host is recorded. "

#define FUNCTIONS(X)                                                                                                  \
    X(version_major) X(version_minor) X(error_string) X(op_code) X(enable_op_callback) X(disable_op_callback)         \
    X(open_pool_expl) X(enable_op_activity_expl) X(disable_op_activity) X(flush_activity_expl) X(next_record)         \
    X(get_timestamp)

static struct {
#define DECLARE(name) gv_roctracer_##name *name;
    FUNCTIONS(DECLARE)
} roctracer;

static const uint32_t activities[] = {GV_HIP_OP_ID_DISPATCH, GV_HIP_OP_ID_COPY}; /* not barriers, which are no work */
static void *pool;
static struct gv_hip_clock hsa_clock;

/* roctracer has one receiver per call, and replaces it without a word. So our own thread makes a harmless call now and
 * then, to see whether we still hear of it. */
static const char probe_name[] = "hipRuntimeGetVersion";
static gv_hipRuntimeGetVersion *probe;
static _Atomic uint64_t probes_heard;
static bool displaced;

static void on_call(uint32_t domain, uint32_t op, const void *given, void *traced) {
    (void)domain, (void)op;
    const struct gv_hip_api_data *data = given;
    const struct gv_hip_call *call = traced;
    if (data->phase == GV_ACTIVITY_API_PHASE_ENTER) gv_hip_enter(call, data->correlation_id, &data->args, __builtin_return_address(0));
    else gv_hip_leave(call);
}

static enum gv_direction direction_of(uint32_t kind) {
    switch (kind) {
    case GV_kHipHipVdiMemcpyHostToDevice:
    case GV_kHipVdiMemcpyHostToDeviceRect: return GV_COPY_HTOD;
    case GV_kHipVdiMemcpyDeviceToHost:
    case GV_kHipVidMemcpyDeviceToHostRect: return GV_COPY_DTOH;
    case GV_kHipVdiMemcpyDeviceToDevice:
    case GV_kHipVdiMemcpyDeviceToDeviceRect: return GV_COPY_DTOD;
    default: return GV_COPY_OTHER;
    }
}

static void submit(const struct gv_activity_record *given) {
    struct gv_device_record record = {
        .start_ns = gv_hip_monotonic_ns(&hsa_clock, given->begin_ns), .end_ns = gv_hip_monotonic_ns(&hsa_clock, given->end_ns),
        .correlation = given->correlation_id, .device = gv_hip_device(given->device_id), .stream = given->queue_id};
    if (given->kind == GV_kHipVdiFillMemory) {
        record.kind = GV_KIND_MEMSET;
        record.bytes = given->bytes;
    } else if (given->op == GV_HIP_OP_ID_COPY) {
        record.kind = GV_KIND_COPY;
        record.bytes = given->bytes;
        record.direction = direction_of(given->kind);
        gv_hip_complete_copy(&record);
    } else {
        record.kind = GV_KIND_KERNEL;
        bool named = (given->kind == GV_kHipVdiCommandKernel || given->kind == GV_kHipVdiCommandTask) && given->kernel_name;
        record.kernel = named ? gv_kernel_named(given->kernel_name) : NULL;
    }
    gv_device_submit(&record);
}

static uint64_t read_clock_ns(void) {
    uint64_t time_ns;
    return roctracer.get_timestamp(&time_ns) ? 0 : time_ns;
}

/* On the pool's own thread, one buffer at a time. */
static void on_buffer(const char *begin, const char *end, void *unused) {
    (void)unused;
    gv_hip_clock_update(&hsa_clock, read_clock_ns);
    for (const struct gv_activity_record *record = (const void *)begin; (const char *)record < end;) {
        if (record->domain == GV_ACTIVITY_DOMAIN_HIP_OPS) submit(record);
        if (roctracer.next_record(record, &record)) return gv_device_lost((end - (const char *)record) / sizeof *record);
    }
}

static void on_probe(uint32_t domain, uint32_t op, const void *data, void *unused) {
    (void)domain, (void)op, (void)data, (void)unused;
    probes_heard++;
}

static void check_still_heard(void) {
    if (displaced || !probe) return;
    uint64_t before = probes_heard;
    probe(&(int){0});
    /* If none was ever heard, this runtime may simply not report that call. */
    displaced = before && probes_heard == before;
    if (displaced)
        gv_warn("--accl: the program's own profiler took over roctracer, so later GPU work is not recorded. Turn it off for this run.");
}

static bool set_callback(bool on, const char *name, gv_api_callback *callback, const void *argument) {
    uint32_t op;
    if (roctracer.op_code(GV_ACTIVITY_DOMAIN_HIP_API, name, &op, NULL)) return false;
    return !(on ? roctracer.enable_op_callback(GV_ACTIVITY_DOMAIN_HIP_API, op, callback, (void *)argument)
                : roctracer.disable_op_callback(GV_ACTIVITY_DOMAIN_HIP_API, op));
}

/* Returns whether any call took it. */
static bool set_callbacks(bool on) {
    bool any = false;
    set_callback(on, probe_name, on_probe, NULL);
    for (size_t i = 0; i < gv_hip_call_count; i++) any |= set_callback(on, gv_hip_calls[i].function.name, on_call, &gv_hip_calls[i]);
    return any;
}

static bool enable(void) {
    for (size_t i = 0; i < GV_LENGTH(activities); i++)
        if (roctracer.enable_op_activity_expl(GV_ACTIVITY_DOMAIN_HIP_OPS, activities[i], pool)) return false;
    return set_callbacks(true);
}

/* The pool stays open: HIP's threads may be writing to it. */
static void disable(void) {
    set_callbacks(false);
    for (size_t i = 0; i < GV_LENGTH(activities); i++) roctracer.disable_op_activity(GV_ACTIVITY_DOMAIN_HIP_OPS, activities[i]);
}

static void flush(bool last) {
    /* roctracer's tables are destroyed at exit, after which HIP must not call into it. */
    if (last && !displaced) disable();
    roctracer.flush_activity_expl(pool);
    if (!displaced) gv_device_count_missing(last); /* some releases drop records without a word */
}

static bool bind_library(void *library) {
#define BIND(name) if (!(roctracer.name = dlsym(library, "roctracer_" #name))) return false;
    FUNCTIONS(BIND)
    return roctracer.version_major() == GV_ROCTRACER_VERSION_MAJOR && roctracer.version_minor() >= GV_ROCTRACER_VERSION_MINOR;
}

static bool open_pool(void) {
    /* The pool's thread inherits the mask, and so never takes a signal meant for the program. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = roctracer.open_pool_expl(&(struct gv_pool_properties){.buffer_size = BUFFER_BYTES, .buffer_callback_fun = on_buffer}, &pool);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return !status;
}

static const char *refusal(void) {
    static char text[400];
    char *cause = roctracer.error_string();
    snprintf(text, sizeof text, "roctracer refused to trace (%.200s)" HOST_ONLY "See what gvarp doctor says.", cause ? cause : "");
    free(cause);
    return text;
}

const char *gv_roctracer_start(void *hip) {
    static const struct gv_device_source source = {.flush = flush, .sample = check_still_heard};
    /* roctracer would abort the program for want of it. */
    void *hook = dlsym(hip, "hipRegisterTracerCallback");
    if (!hook) return "this HIP runtime has no hipRegisterTracerCallback" HOST_ONLY "Use a newer ROCm.";
    void *library = gv_rocm_load("libroctracer64", ".so.4", hook);
    if (!library) return "libroctracer64.so was not found" HOST_ONLY "Install ROCm's roctracer package, or set ROCM_PATH.";
    if (!bind_library(library)) return "this roctracer does not have interface 4.1" HOST_ONLY "Use the one of ROCm 6 or 7.";
    gv_hip_clock_update(&hsa_clock, read_clock_ns);
    probe = dlsym(hip, probe_name);
    if (!open_pool()) return refusal();
    const char *problem = enable() ? NULL : refusal();
    if (problem || !gv_device_start(&source)) disable();
    else gv_set_process_text("gpu_source", "roctracer");
    return problem;
}
