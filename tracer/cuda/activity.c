/* From CUPTI's activity records to the device API's. */
#include <string.h>

#include "cuda/source.h"

static enum gv_direction direction_of(uint8_t kind) {
    static const enum gv_direction directions[] = {
        [GV_CUPTI_ACTIVITY_MEMCPY_KIND_HTOD] = GV_COPY_HTOD, [GV_CUPTI_ACTIVITY_MEMCPY_KIND_HTOA] = GV_COPY_HTOD,
        [GV_CUPTI_ACTIVITY_MEMCPY_KIND_DTOH] = GV_COPY_DTOH, [GV_CUPTI_ACTIVITY_MEMCPY_KIND_ATOH] = GV_COPY_DTOH,
        [GV_CUPTI_ACTIVITY_MEMCPY_KIND_DTOD] = GV_COPY_DTOD, [GV_CUPTI_ACTIVITY_MEMCPY_KIND_ATOA] = GV_COPY_DTOD,
        [GV_CUPTI_ACTIVITY_MEMCPY_KIND_ATOD] = GV_COPY_DTOD, [GV_CUPTI_ACTIVITY_MEMCPY_KIND_DTOA] = GV_COPY_DTOD,
        [GV_CUPTI_ACTIVITY_MEMCPY_KIND_HTOH] = GV_COPY_HTOH, [GV_CUPTI_ACTIVITY_MEMCPY_KIND_PTOP] = GV_COPY_PTOP,
    };
    return kind < GV_LENGTH(directions) ? directions[kind] : GV_COPY_OTHER;
}

static bool involves(const struct gv_cupti_copy *copy, uint8_t kind) { return copy->source_kind == kind || copy->target_kind == kind; }

/* The slower side decides. */
static enum gv_memory memory_of(const struct gv_cupti_copy *copy) {
    if (involves(copy, GV_CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE)) return GV_MEMORY_PAGEABLE;
    if (involves(copy, GV_CUPTI_ACTIVITY_MEMORY_KIND_MANAGED) || involves(copy, GV_CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC))
        return GV_MEMORY_MANAGED;
    return involves(copy, GV_CUPTI_ACTIVITY_MEMORY_KIND_PINNED) ? GV_MEMORY_PINNED : GV_MEMORY_UNKNOWN;
}

static struct gv_device_record from_kernel(const struct gv_cupti_kernel *kernel) {
    struct gv_device_record record = {
        .kind = GV_KIND_KERNEL, .start_ns = kernel->start, .end_ns = kernel->end, .correlation = kernel->correlation,
        .device = gv_cuda_device(kernel->device), .stream = kernel->stream, .kernel = kernel->name ? gv_kernel_named(kernel->name) : NULL};
    memcpy(record.grid, kernel->grid, sizeof record.grid);
    memcpy(record.block, kernel->block, sizeof record.block);
    return record;
}

static struct gv_device_record from_copy(const struct gv_cupti_copy *copy) {
    struct gv_device_record record = {
        .kind = GV_KIND_MEMSET, .start_ns = copy->start, .end_ns = copy->end, .bytes = copy->bytes,
        .correlation = copy->kind == GV_CUPTI_ACTIVITY_KIND_MEMCPY2 ? copy->peer_correlation : copy->correlation,
        .device = gv_cuda_device(copy->device), .stream = copy->stream};
    if (copy->kind == GV_CUPTI_ACTIVITY_KIND_MEMSET) return record;
    record.kind = GV_KIND_COPY;
    record.direction = direction_of(copy->copy_kind);
    record.memory = memory_of(copy);
    return record;
}

static bool is_copy_or_memset(uint32_t kind) {
    return kind == GV_CUPTI_ACTIVITY_KIND_MEMCPY || kind == GV_CUPTI_ACTIVITY_KIND_MEMCPY2 || kind == GV_CUPTI_ACTIVITY_KIND_MEMSET;
}

bool gv_cuda_ran_within(const void *activity, int64_t first_ns, int64_t last_ns) {
    const struct gv_cupti_kernel *kernel = activity;
    const struct gv_cupti_copy *copy = activity;
    bool is_kernel = kernel->kind == GV_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    if (!is_kernel && !is_copy_or_memset(copy->kind)) return false;
    int64_t start_ns = is_kernel ? kernel->start : copy->start, end_ns = is_kernel ? kernel->end : copy->end;
    return first_ns <= start_ns && start_ns <= end_ns && end_ns <= last_ns;
}

void gv_cuda_on_record(const void *activity, int64_t offset_ns) {
    uint32_t kind = *(const uint32_t *)activity;
    bool is_kernel = kind == GV_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    if (!is_kernel && !is_copy_or_memset(kind)) return;
    struct gv_device_record record = is_kernel ? from_kernel(activity) : from_copy(activity);
    if (record.start_ns) record.start_ns += offset_ns;
    if (record.end_ns) record.end_ns += offset_ns;
    gv_device_submit(&record);
}
