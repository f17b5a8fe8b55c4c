/* A GPU source that is linked into the tracer for these tests. Its kernels run whenever the caller says. */
#include "device/device.h"

GV_EXPORT void gvarp_standin_kernel(const char *name, int64_t start_ns, int64_t end_ns) {
    static const struct gv_device_source source;
    static const struct gv_function launch = {"launch", GV_KIND_LAUNCH, NULL};
    static uint64_t correlation;
    if (!gv_device_wanted() || (!correlation++ && !gv_device_start(&source))) return;
    struct gv_kernel *kernel = gv_kernel_named(name);
    gv_device_enter(&(struct gv_device_call){.function = &launch, .correlation = correlation, .kernel = kernel});
    gv_device_leave(false);
    char uuid[32];
    __builtin_snprintf(uuid, sizeof uuid, "GPU-%p", (void *)&source);
    gv_device_submit(&(struct gv_device_record){.kind = GV_KIND_KERNEL, .start_ns = start_ns, .end_ns = end_ns,
                                                .correlation = correlation, .device = gv_define_device(uuid, NULL, NULL)});
}
