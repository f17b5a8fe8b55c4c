/* Asks HSA, not HIP: a HIP call of ours could change the program's last error, or break a graph's capture. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "hip/hip.h"

#define MAX_GPUS 256 /* eight GPUs in eight partitions each are 64 */

static struct gpu {
    uint64_t agent;
    int32_t node, id;
} gpus[MAX_GPUS];
static size_t agent_count, gpu_count; /* those past the agents are known only from records */
static gv_hsa_agent_get_info *get_info;
static gv_hsa_amd_pointer_info *pointer_info;

static int32_t add_agent(struct gv_hsa_agent agent, void *unused) {
    (void)unused;
    uint32_t type, node, location, domain = 0;
    char uuid[32] = "", name[65] = "", pci[32] = "";
    if (gpu_count == MAX_GPUS || get_info(agent, GV_HSA_AGENT_INFO_DEVICE, &type) || type != GV_HSA_DEVICE_TYPE_GPU ||
        get_info(agent, GV_HSA_AMD_AGENT_INFO_DRIVER_NODE_ID, &node))
        return 0;
    /* All GPUs without a UUID have this one, and would seem to be one GPU. */
    if (get_info(agent, GV_HSA_AMD_AGENT_INFO_UUID, uuid) || !strcmp(uuid, "GPU-XX")) *uuid = 0;
    get_info(agent, GV_HSA_AMD_AGENT_INFO_PRODUCT_NAME, name);
    get_info(agent, GV_HSA_AMD_AGENT_INFO_DOMAIN, &domain);
    if (!get_info(agent, GV_HSA_AMD_AGENT_INFO_BDFID, &location))
        snprintf(pci, sizeof pci, "%04x:%02x:%02x.%x", domain, location >> 8 & 0xff, location >> 3 & 0x1f, location & 7);
    gpus[gpu_count++] = (struct gpu){agent.handle, node, gv_define_device(uuid, pci, name)};
    return 0;
}

void gv_hip_find_devices(void *hsa) {
    gv_hsa_iterate_agents *iterate = dlsym(hsa, "hsa_iterate_agents");
    get_info = dlsym(hsa, "hsa_agent_get_info");
    pointer_info = dlsym(hsa, "hsa_amd_pointer_info");
    if (iterate && get_info) iterate(add_agent, NULL);
    agent_count = gpu_count;
}

int32_t gv_hip_device(int32_t node) {
    for (size_t i = 0; i < gpu_count; i++)
        if (gpus[i].node == node) return gpus[i].id;
    if (gpu_count < MAX_GPUS) gpus[gpu_count++] = (struct gpu){0, node, gv_define_device(NULL, NULL, NULL)};
    return gpus[gpu_count - 1].id;
}

enum gv_memory gv_hip_memory_at(const void *address) {
    struct gv_hsa_pointer_info info = {.size = sizeof info};
    if (!pointer_info || pointer_info(address, &info, NULL, NULL, NULL) || info.type == GV_HSA_EXT_POINTER_TYPE_UNKNOWN)
        return GV_MEMORY_PAGEABLE;
    if (info.type == GV_HSA_EXT_POINTER_TYPE_LOCKED) return GV_MEMORY_PINNED;
    for (size_t i = 0; i < agent_count; i++)
        if (gpus[i].agent == info.agentOwner.handle) return GV_MEMORY_UNKNOWN;
    return info.agentOwner.handle ? GV_MEMORY_PINNED : GV_MEMORY_UNKNOWN; /* no owner: a GPU that this process cannot see */
}
