// Stands in for libhsa-runtime64.so, on AMD's headers: a CPU and three GPUs, a clock of its own, and a map of memory.
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <map>
#include <mutex>

#include "standin.h"

static const char *const uuids[] = {"CPU-XX", "GPU-00000000000000a1", "GPU-00000000000000b2", "GPU-XX"};
static bool started;
static std::mutex lock;
static std::map<const char *, hsa_amd_pointer_info_t> allocations;

static hsa_agent_t agent_at(int index) { return {0x7e0000000000ull + index}; }

hsa_status_t hsa_init() {
    static const int registered [[maybe_unused]] = rocprofiler_register_library_api_table("hsa", nullptr, 1, nullptr, 0, nullptr);
    started = !getenv("STANDIN_NO_GPU");
    return started ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*callback)(hsa_agent_t, void *), void *data) {
    for (int index = 0; index < 4; index++)
        if (hsa_status_t status = callback(agent_at(index), data)) return status;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value) {
    int index = agent.handle - agent_at(0).handle;
    switch ((int)attribute) {
    case HSA_AGENT_INFO_DEVICE: *(hsa_device_type_t *)value = index ? HSA_DEVICE_TYPE_GPU : HSA_DEVICE_TYPE_CPU; break;
    case HSA_AMD_AGENT_INFO_DRIVER_NODE_ID: *(uint32_t *)value = index ? node_of(index - 1) : 0; break;
    case HSA_AMD_AGENT_INFO_BDFID: *(uint32_t *)value = (0xc0 + index) << 8 | 0x1a << 3 | 5; break;
    case HSA_AMD_AGENT_INFO_DOMAIN: *(uint32_t *)value = 2; break;
    case HSA_AMD_AGENT_INFO_UUID: strncpy((char *)value, uuids[index], 21); break;
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME: strncpy((char *)value, "Stand-in", 64); break;
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_pointer_info(const void *address, hsa_amd_pointer_info_t *info, void *(*)(size_t), uint32_t *, hsa_agent_t **) {
    std::lock_guard held(lock);
    hsa_amd_pointer_info_t found = {};
    auto after = allocations.upper_bound((const char *)address);
    if (after != allocations.begin() && --after != allocations.end() && address < after->first + after->second.sizeInBytes)
        found = after->second;
    found.size = std::min<uint32_t>(info->size, sizeof found);
    memcpy(info, &found, found.size);
    return HSA_STATUS_SUCCESS;
}

void standin_note_memory(void *address, size_t bytes, int device, bool locked) {
    std::lock_guard held(lock);
    hsa_amd_pointer_info_t &info = allocations[(const char *)address];
    info.type = locked ? HSA_EXT_POINTER_TYPE_LOCKED : HSA_EXT_POINTER_TYPE_HSA;
    info.sizeInBytes = bytes;
    info.agentOwner = agent_at(locked ? 1 : device + 1);
}

uint64_t standin_timestamp(int64_t monotonic) {
    static const double drift = getenv("STANDIN_DRIFT") ? atof(getenv("STANDIN_DRIFT")) : 0;
    return started ? 5000000000000 + monotonic + (int64_t)(monotonic * drift) : 0;
}
