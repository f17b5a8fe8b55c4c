/* --kernel-params: which bytes of a launch's arguments decide how much work the kernel does. */
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "core/map.h"
#include "core/state.h"
#include "device/kernels.h"

static struct gv_map listed_kernels;

static bool has_field(const struct gv_listed_kernel *kernel, const struct gv_field *field) {
    for (size_t i = 0; i < kernel->critical_count; i++)
        if (!memcmp(&kernel->critical[i], field, sizeof *field)) return true;
    return false;
}

/* A name that is listed twice, as for two architectures, gets the fields of both. */
static void add(const struct gv_listed_kernel *found) {
    uint64_t key = gv_hash_text(0, found->name);
    struct gv_listed_kernel *kernel = (void *)(uintptr_t)gv_map_get(&listed_kernels, key);
    if (!kernel && (!(kernel = calloc(1, sizeof *kernel)) || !gv_map_put(&listed_kernels, key, (uintptr_t)kernel))) return free(kernel);
    struct gv_listed_kernel before = *kernel;
    struct gv_field *fields = realloc((void *)before.critical, (before.critical_count + found->critical_count + 1) * sizeof *fields);
    kernel->data_dependent |= found->data_dependent || !fields;
    if (!fields) return;
    kernel->critical = before.critical = fields;
    for (size_t i = 0; i < found->critical_count; i++)
        if (!has_field(&before, &found->critical[i])) fields[kernel->critical_count++] = found->critical[i];
}

static void load(void) {
    struct gv_text problem = {0};
    if (gv_process.kernel_params && !gv_read_parameter_file(gv_process.kernel_params, add, &problem))
        gv_warn("cannot read --kernel-params %s any more: %s. Kernels are told apart by name, grid and block.",
                gv_process.kernel_params, problem.data ? problem.data : "memory ran out");
    gv_text_free(&problem);
}

const struct gv_listed_kernel *gv_listed_kernel(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return (void *)(uintptr_t)gv_map_get(&listed_kernels, gv_hash_text(0, name));
}

/* Up to 8 bytes stay as they are, so that a loop count can be read in the trace. */
struct digest {
    uint64_t value;
    size_t bytes;
};

static void digest(struct digest *sum, const uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count; i++, sum->bytes++) {
        if (sum->bytes && !(sum->bytes % 8)) sum->value = gv_hash(sum->value, 1);
        sum->value ^= (uint64_t)bytes[i] << 8 * (sum->bytes % 8);
    }
}

static bool copy_safely(void *to, const void *from, size_t bytes) {
    return process_vm_readv(getpid(), &(struct iovec){to, bytes}, 1, &(struct iovec){(void *)from, bytes}, 1, 0) == (ssize_t)bytes;
}

static bool digest_unchecked(struct digest *sum, void *const *pointers, struct gv_field field) {
    uint8_t *parameter, bytes[256];
    if (!copy_safely(&parameter, pointers + field.param, sizeof parameter)) return false;
    for (size_t done = 0, count; done < field.size; done += count) {
        count = field.size - done < sizeof bytes ? field.size - done : sizeof bytes;
        if (!copy_safely(bytes, parameter + field.offset + done, count)) return false;
        digest(sum, bytes, count);
    }
    return true;
}

static bool digest_field(struct digest *sum, const struct gv_arguments *arguments, struct gv_field field, bool known_to_fit) {
    if (!arguments->layout) return digest_unchecked(sum, arguments->pointers, field);
    size_t offset = 0, size;
    if (!known_to_fit && (!arguments->layout(arguments->handle, field.param, &offset, &size) || field.offset + field.size > size))
        return false;
    if (!arguments->pointers && offset + field.offset + field.size > arguments->packed_bytes) return false;
    const uint8_t *parameter = arguments->pointers ? arguments->pointers[field.param] : (const uint8_t *)arguments->packed + offset;
    if (parameter) digest(sum, parameter + field.offset, field.size); /* if not, the launch is about to fail */
    return true;
}

bool gv_read_parameters(struct gv_kernel *kernel, const struct gv_arguments *arguments, int64_t *value) {
    if (kernel->misfits || !(arguments->pointers || (arguments->packed && arguments->layout))) return false;
    GV_PROTECT_CALLER;
    bool known_to_fit = arguments->pointers && arguments->handle && arguments->handle == GV_LOAD(kernel->fitting_handle, relaxed);
    struct digest sum = {0};
    for (size_t i = 0; i < kernel->listed->critical_count; i++) {
        if (digest_field(&sum, arguments, kernel->listed->critical[i], known_to_fit)) continue;
        kernel->misfits = true;
        gv_warn("--kernel-params does not fit the kernel %.200s, whose parameters are left out. Run `gvarp kernels` on this "
                "build of the program.", kernel->name);
        return false;
    }
    if (!known_to_fit && arguments->layout) GV_STORE(kernel->fitting_handle, arguments->handle, relaxed);
    *value = sum.value;
    return true;
}
