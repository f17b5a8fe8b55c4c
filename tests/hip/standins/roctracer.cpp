// Stands in for libroctracer64.so, on AMD's headers. A pool hands its records over on a thread of its own, and the
// kernels' names in them are gone afterwards.
#include <roctracer/roctracer_hip.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>
#include <vector>

#include "standin.h"

struct Pool {
    roctracer_properties_t properties;
    std::mutex lock;
    std::condition_variable changed;
    std::vector<roctracer_record_t> records;
    std::deque<std::string> names;
    bool due = false, closed = false;
    std::thread consumer{[this] {
        std::unique_lock held(lock);
        while (changed.wait(held, [this] { return due || closed; }), due) {
            auto *begin = (const char *)records.data(), *end = (const char *)(records.data() + records.size());
            properties.buffer_callback_fun(begin, end, properties.buffer_callback_arg);
            for (std::string &name : names) name.assign(name.size(), '?');
            records.clear(), names.clear(), due = false;
            changed.notify_all();
        }
    }};

    explicit Pool(const roctracer_properties_t &given) : properties(given) {}

    void flush(size_t least_bytes = 1) {
        std::unique_lock held(lock);
        if (records.size() * sizeof records[0] < least_bytes) return;
        due = true;
        changed.notify_all();
        changed.wait(held, [this] { return !due; });
    }

    void write(roctracer_record_t record) {
        flush(properties.buffer_size);
        std::lock_guard held(lock);
        if (record.op == HIP_OP_ID_DISPATCH && record.kernel_name) record.kernel_name = names.emplace_back(record.kernel_name).c_str();
        records.push_back(record);
    }
};

static struct {
    activity_rtapi_callback_t function;
    void *argument;
} callbacks[HIP_API_ID_LAST + 1];
static Pool *pools[HIP_OP_ID_NUMBER];
static std::shared_mutex tables;

static void hook(uint32_t domain, uint32_t op, void *data) {
    std::shared_lock held(tables);
    if (domain == ACTIVITY_DOMAIN_HIP_OPS && pools[op] && !standin_drops(op == HIP_OP_ID_DISPATCH)) pools[op]->write(*(roctracer_record_t *)data);
    if (domain == ACTIVITY_DOMAIN_HIP_API && callbacks[op].function) callbacks[op].function(domain, op, data, callbacks[op].argument);
}

static roctracer_status_t status(bool valid) { return valid ? ROCTRACER_STATUS_SUCCESS : ROCTRACER_STATUS_ERROR_INVALID_ARGUMENT; }

uint32_t roctracer_version_major() { return getenv("STANDIN_OTHER_VERSION") ? 5 : ROCTRACER_VERSION_MAJOR; }
uint32_t roctracer_version_minor() { return ROCTRACER_VERSION_MINOR; }
const char *roctracer_error_string() { return strdup("the stand-in refuses"); }

roctracer_status_t roctracer_op_code(uint32_t domain, const char *name, uint32_t *op, uint32_t *) {
    // Like an older release, it does not know every call.
    *op = strcmp(name, "hipMemcpyBatchAsync") ? hipApiIdByName(name) : (uint32_t)HIP_API_ID_NONE;
    return status(domain == ACTIVITY_DOMAIN_HIP_API && *op != HIP_API_ID_NONE);
}

roctracer_status_t roctracer_enable_op_callback(activity_domain_t domain, uint32_t op, activity_rtapi_callback_t callback, void *argument) {
    if (domain != ACTIVITY_DOMAIN_HIP_API || op < HIP_API_ID_FIRST || op > HIP_API_ID_LAST) return status(false);
    std::lock_guard held(tables);
    callbacks[op] = {callback, argument};
    hipRegisterTracerCallback(hook);
    return status(true);
}

roctracer_status_t roctracer_disable_op_callback(activity_domain_t domain, uint32_t op) {
    return roctracer_enable_op_callback(domain, op, nullptr, nullptr);
}

roctracer_status_t roctracer_disable_domain_callback(activity_domain_t domain) {
    for (uint32_t op = HIP_API_ID_FIRST; op <= HIP_API_ID_LAST; op++) roctracer_disable_op_callback(domain, op);
    return status(true);
}

roctracer_status_t roctracer_enable_op_activity_expl(activity_domain_t domain, uint32_t op, roctracer_pool_t *pool) {
    if (domain != ACTIVITY_DOMAIN_HIP_OPS || op >= HIP_OP_ID_NUMBER || (pool && getenv("STANDIN_REFUSE"))) return status(false);
    std::lock_guard held(tables);
    pools[op] = (Pool *)pool;
    hipRegisterTracerCallback(hook);
    return status(true);
}

roctracer_status_t roctracer_disable_op_activity(activity_domain_t domain, uint32_t op) {
    return roctracer_enable_op_activity_expl(domain, op, nullptr);
}

roctracer_status_t roctracer_open_pool_expl(const roctracer_properties_t *properties, roctracer_pool_t **pool) {
    *pool = new Pool(*properties);
    return status(properties->buffer_size && properties->buffer_callback_fun && !properties->alloc_fun);
}

roctracer_status_t roctracer_close_pool_expl(roctracer_pool_t *handle) {
    Pool *pool = (Pool *)handle;
    pool->flush();
    std::lock_guard{pool->lock}, pool->closed = true;
    pool->changed.notify_all();
    pool->consumer.join();
    delete pool;
    return status(true);
}

roctracer_status_t roctracer_flush_activity_expl(roctracer_pool_t *pool) { return ((Pool *)pool)->flush(), status(true); }
roctracer_status_t roctracer_next_record(const activity_record_t *record, const activity_record_t **next) { return *next = record + 1, status(true); }
roctracer_status_t roctracer_get_timestamp(roctracer_timestamp_t *time) { return *time = standin_timestamp(monotonic_ns()), status(true); }
