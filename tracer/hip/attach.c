/* Every program's first HIP call starts the HSA runtime underneath. That is seen here,
 * whether HIP was linked or opened later, and early enough for that first call to be traced. */
#include <dlfcn.h>

#include "hip/hip.h"

static const char *start(void *hip, void *hsa) {
    if (gv_rocprof_runs())
        return "rocprof is tracing this program, so only the host is recorded. Use one tool at a time.";
    gv_hip_bind_names(hip);
    gv_hip_find_devices(hsa);
    return gv_sdk_start() ? NULL : gv_roctracer_start(hip);
}

static void attach(void *hsa, bool hsa_runs) {
    static atomic_flag tried = ATOMIC_FLAG_INIT;
    /* MPI or OpenMP may start HSA before HIP is loaded. HIP then calls hsa_init again. */
    void *hip = gv_rocm_loaded("libamdhip64");
    if (!hip || atomic_flag_test_and_set(&tried)) return;
    const char *problem = hsa_runs ? start(hip, hsa)
                                   : "the program found no usable AMD GPU, so only the host is recorded. See what rocminfo says.";
    if (problem) gv_device_unavailable(problem);
}

GV_EXPORT int32_t hsa_init(void) {
    gv_hsa_init *real;
    void *hsa;
    {
        GV_PROTECT_CALLER;
        hsa = gv_rocm_loaded("libhsa-runtime64");
        /* The next in line may be another tool's; under Python, HSA is in no scope that RTLD_NEXT searches. */
        if (!(real = dlsym(RTLD_NEXT, "hsa_init")) && hsa) real = dlsym(hsa, "hsa_init");
        dlerror(); /* our failed look-ups are not the program's */
    }
    int32_t status = real ? real() : GV_HSA_STATUS_ERROR;
    if (hsa && gv_device_wanted()) {
        GV_PROTECT_CALLER;
        attach(hsa, !status);
        dlerror();
    }
    return status;
}
