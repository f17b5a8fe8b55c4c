/* A GPU source that is linked into the tracer for these tests. Its kernels run whenever the caller says, and
 * never end if that is 0. */
#include "device/device.h"

static struct gv_device_record records[64];
static size_t record_count;

static void flush(bool last) {
    for (size_t i = 0; last && i < record_count; i++) gv_device_submit(&records[i]);
}

GV_EXPORT void gvarp_standin_kernel(const char *name, void *stream, int64_t start_ns, int64_t end_ns) {
    static const struct gv_device_source source = {.flush = flush};
    static const struct gv_function launch = {"launch", GV_KIND_LAUNCH, NULL};
    static uint64_t correlation;
    if (!gv_device_wanted() || (!correlation++ && !gv_device_start(&source))) return;
    struct gv_kernel *kernel = gv_kernel_named(name);
    gv_device_enter(&(struct gv_device_call){.function = &launch, .correlation = correlation, .kernel = kernel,
                                             .stream = {gv_stream_handle(stream)}});
    gv_device_leave(false);
    if (!end_ns) return;
    char uuid[32];
    __builtin_snprintf(uuid, sizeof uuid, "GPU-%p", (void *)&source);
    records[record_count++] = (struct gv_device_record){.kind = GV_KIND_KERNEL, .start_ns = start_ns, .end_ns = end_ns, .stream = (intptr_t)stream,
                                                        .correlation = correlation, .device = gv_define_device(uuid, NULL, NULL)};
}
