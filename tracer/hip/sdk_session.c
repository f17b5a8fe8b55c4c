/* Our use of rocprofiler-sdk, from a runtime's registration to the last flush.
 *
 * A tool must be there before HIP and HSA hand their tables of functions to rocprofiler-register. Naming one in
 * ROCP_TOOL_LIBRARIES would abort every program whose own ROCm lacks the SDK, such as one with a wheel's ROCm. So we
 * take that registration, and join only an SDK that lies beside the library which the program really uses. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/next.h"
#include "core/state.h"
#include "hip/sdk.h"

#define BUFFER_BYTES (16 << 20) /* some ninety thousand kernels */
#define FORCE_VARIABLE "ROCPROFILER_REGISTER_FORCE_LOAD"

#define FUNCTIONS(X)                                                                                                   \
    X(get_version) X(force_configure) X(get_timestamp) X(query_available_agents) X(create_context) X(start_context)    \
    X(create_buffer) X(flush_buffer) X(query_callback_tracing_kind_operation_name)                                     \
    X(configure_callback_tracing_service) X(configure_buffer_tracing_service)

static struct {
#define DECLARE(name) gv_rocprofiler_##name *name;
    FUNCTIONS(DECLARE)
} sdk;

static uint32_t version[3];
static uint64_t buffer;
static _Atomic bool tracing, ended;
static bool must_unset_force;
static struct gv_hip_clock sdk_clock;

static uint64_t read_clock_ns(void) {
    uint64_t time_ns;
    return sdk.get_timestamp(&time_ns) ? 0 : time_ns;
}

/* On the SDK's own thread, one buffer at a time. */
static void on_buffer(uint64_t context, uint64_t id, struct gv_sdk_header **headers, size_t count, void *unused, uint64_t dropped_so_far) {
    (void)context, (void)id, (void)unused;
    static uint64_t dropped;
    if (!gv_tracing() || ended) return;
    gv_hip_clock_update(&sdk_clock, read_clock_ns);
    for (size_t i = 0; i < count; i++) gv_sdk_on_record(headers[i], &sdk_clock);
    if (dropped_so_far > dropped) gv_device_lost(dropped_so_far - dropped), dropped = dropped_so_far;
}

static void flush(bool last) {
    sdk.flush_buffer(buffer);
    if (last) ended = true;
}

static const struct gv_device_source source = {.flush = flush};

static bool trace_calls(uint64_t context) {
    static const int32_t symbols = GV_ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER;
    const uint32_t hip = GV_ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API;
    int32_t operations[GV_MAX_SDK_OPERATIONS];
    size_t count = 0;
    const char *name;
    for (int32_t id = 0; id < GV_MAX_SDK_OPERATIONS && !sdk.query_callback_tracing_kind_operation_name(hip, id, &name, NULL); id++)
        if (name && gv_sdk_register_call(id, name)) operations[count++] = id;
    return count && !sdk.configure_callback_tracing_service(context, hip, operations, count, gv_sdk_on_hip_call, NULL) &&
           !sdk.configure_callback_tracing_service(context, GV_ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT, &symbols, 1, gv_sdk_on_kernel_symbol, NULL);
}

static bool trace_device(uint64_t context) {
    return !sdk.query_available_agents(GV_ROCPROFILER_AGENT_INFO_VERSION_0, gv_sdk_note_agents, sizeof(struct gv_sdk_agent), NULL) &&
           !sdk.create_buffer(context, BUFFER_BYTES, BUFFER_BYTES / 2, GV_ROCPROFILER_BUFFER_POLICY_DISCARD, on_buffer, NULL, &buffer) &&
           !sdk.configure_buffer_tracing_service(context, GV_ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH, NULL, 0, buffer) &&
           !sdk.configure_buffer_tracing_service(context, GV_ROCPROFILER_BUFFER_TRACING_MEMORY_COPY, NULL, 0, buffer);
}

static int initialize(void *finalizer, void *unused) {
    (void)finalizer, (void)unused;
    uint64_t context = 0;
    gv_hip_clock_update(&sdk_clock, read_clock_ns);
    tracing = !sdk.create_context(&context) && trace_calls(context) && trace_device(context) && !sdk.start_context(context);
    return tracing ? 0 : -1;
}

/* At exit our own handler has run already. Another tool may end the SDK sooner. */
static void finalize(void *unused) {
    (void)unused;
    if (tracing && !ended) gv_device_stop(&source);
}

static struct gv_sdk_tool *configure(uint32_t number, const char *text, uint32_t priority, struct gv_sdk_client *client) {
    (void)number, (void)text, (void)priority;
    static struct gv_sdk_tool tool = {sizeof tool, initialize, finalize, NULL};
    client->name = "gvarp";
    return &tool;
}

static bool bind_library(void *library) {
#define BIND(name) if (!(sdk.name = dlsym(library, "rocprofiler_" #name))) return false;
    FUNCTIONS(BIND)
    return !sdk.get_version(&version[0], &version[1], &version[2]) && version[0] == GV_ROCPROFILER_VERSION_MAJOR;
}

static void join(const void *registration) {
    const char *wanted = getenv("GVARP_HIP_SOURCE");
    if ((wanted && !strcmp(wanted, "roctracer")) || gv_rocprof_runs()) return;
    void *library = gv_rocm_load_beside("librocprofiler-sdk", ".so.1", registration);
    Dl_info place;
    if (!library || !bind_library(library) || !dladdr(sdk.force_configure, &place)) return;
    /* rocprofiler-register looks for the SDK in the global scope first. */
    if (!dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL)) return;
    must_unset_force = !getenv(FORCE_VARIABLE);
    /* The SDK's threads inherit the mask, and so never take a signal meant for the program. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (sdk.force_configure(configure)) must_unset_force = false; /* the program's own profiler came first */
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

GV_EXPORT int32_t rocprofiler_register_library_api_table(const char *library, void *import, uint32_t number, void **tables, uint64_t count, void *id) {
    static _Atomic unsigned begun, done;
    enum { HIP = 1, HSA = 2 };
    gv_rocprofiler_register_library_api_table *real = gv_next_function("rocprofiler_register_library_api_table", __builtin_return_address(0));
    if (!real) return 1; /* "no tools" */
    /* Not at the compiler's table, which comes as the program loads: its own profiler must be able to come first. */
    unsigned runtime = !gv_device_wanted() || !library ? 0 : !strcmp(library, "hip") ? HIP : !strcmp(library, "hsa") ? HSA : 0;
    if (runtime && !atomic_fetch_or(&begun, runtime)) {
        GV_PROTECT_CALLER;
        join(real);
        dlerror(); /* our failed look-ups are not the program's */
    }
    int32_t status = real(library, import, number, tables, count, id);
    /* The SDK has set it. A child with another ROCm would inherit it, and abort for want of the SDK. */
    if (runtime && (atomic_fetch_or(&done, runtime) | runtime) == (HIP | HSA) && must_unset_force) unsetenv(FORCE_VARIABLE);
    return status;
}

bool gv_sdk_start(void) {
    if (!tracing) return false;
    char name[64];
    snprintf(name, sizeof name, "rocprofiler-sdk %u.%u", version[0], version[1]);
    if (gv_device_start(&source)) gv_set_process_text("gpu_source", name);
    return true;
}
