/* Which GPUs there are. The driver knows those that the program may use; NVML knows all, and their clocks. */
#include <dlfcn.h>
#include <stdio.h>

#include "core/clock.h"
#include "core/state.h"
#include "cuda/source.h"

#define MAX_GPUS 64
#define PCI_BYTES 32
#define TEXT_BYTES 96
#define SAMPLING_SHARE 50 /* where NVML is slow, it gets a fiftieth of the time */

static struct {
    int (*uuid)(uint8_t[16], int);
    int (*pci)(char *, int, int);
    int (*name)(char *, int, int);
} cuda;

static struct {
    int (*by_pci)(const char *, void **);
    int (*clock)(void *, int, unsigned *);
    int (*reasons)(void *, unsigned long long *);
} nvml;

static struct used {
    _Atomic int32_t id; /* 0 while it is unused */
    char pci[PCI_BYTES];
    void *handle;
} used[MAX_GPUS];
static _Atomic bool any_used;

void gv_cuda_gpus_start(void *driver) {
    cuda.uuid = gv_cuda_symbol(driver, "cuDeviceGetUuid_v2"); /* this form tells MIG instances apart */
    cuda.pci = gv_cuda_symbol(driver, "cuDeviceGetPCIBusId");
    cuda.name = gv_cuda_symbol(driver, "cuDeviceGetName");
}

static void format_pci(char pci[PCI_BYTES], unsigned domain, unsigned bus, unsigned device) {
    snprintf(pci, PCI_BYTES, "%04x:%02x:%02x.0", domain, bus, device);
}

static int32_t define(int ordinal, char pci[PCI_BYTES]) {
    char uuid[TEXT_BYTES] = "", name[TEXT_BYTES] = "", *end = uuid;
    uint8_t bytes[16];
    if (cuda.uuid && !cuda.uuid(bytes, ordinal))
        for (int i = 0; i < 16; i++) end += sprintf(end, "%s%02x", !i ? "GPU-" : i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", bytes[i]);
    unsigned domain, bus, device;
    if (cuda.pci && !cuda.pci(pci, PCI_BYTES, ordinal) && sscanf(pci, "%x:%x:%x", &domain, &bus, &device) == 3)
        format_pci(pci, domain, bus, device);
    if (cuda.name) cuda.name(name, sizeof name - 1, ordinal);
    return gv_define_device(uuid, pci, name);
}

int32_t gv_cuda_device(uint32_t ordinal) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (ordinal >= MAX_GPUS || !gv_tracing()) return 0;
    struct used *gpu = &used[ordinal];
    if (!gpu->id) {
        pthread_mutex_lock(&lock);
        if (!gpu->id) gpu->id = define(ordinal, gpu->pci);
        any_used = true;
        pthread_mutex_unlock(&lock);
    }
    return gpu->id;
}

static void define_all(void *library) {
    int (*count_of)(unsigned *) = gv_cuda_symbol(library, "nvmlDeviceGetCount_v2");
    int (*handle_of)(unsigned, void **) = gv_cuda_symbol(library, "nvmlDeviceGetHandleByIndex_v2");
    int (*uuid_of)(void *, char *, unsigned) = gv_cuda_symbol(library, "nvmlDeviceGetUUID");
    int (*name_of)(void *, char *, unsigned) = gv_cuda_symbol(library, "nvmlDeviceGetName");
    int (*pci_of)(void *, struct gv_nvml_pci *) = gv_cuda_symbol(library, "nvmlDeviceGetPciInfo_v3");
    int (*mig_mode_of)(void *, unsigned *, unsigned *) = gv_cuda_symbol(library, "nvmlDeviceGetMigMode");
    unsigned count, mode, next_mode;
    if (!count_of || !handle_of || !uuid_of || !name_of || !pci_of || count_of(&count)) return;
    for (unsigned i = 0; i < count; i++) {
        char uuid[TEXT_BYTES], name[TEXT_BYTES] = "", pci[PCI_BYTES] = "";
        struct gv_nvml_pci address;
        void *handle;
        if (handle_of(i, &handle) || uuid_of(handle, uuid, sizeof uuid)) continue; /* another job's */
        /* A GPU that is split by MIG runs work under its instances' UUIDs, and would seem idle. */
        if (mig_mode_of && !mig_mode_of(handle, &mode, &next_mode) && mode == GV_NVML_DEVICE_MIG_ENABLE) continue;
        name_of(handle, name, sizeof name);
        if (!pci_of(handle, &address)) format_pci(pci, address.domain, address.bus, address.device);
        gv_define_device(uuid, pci, name);
    }
}

void gv_cuda_list_gpus(void) {
    static bool tried;
    if (tried || !any_used) return;
    tried = true;
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library) dlerror();
    int (*start)(void) = gv_cuda_symbol(library, "nvmlInit_v2");
    if (!start || start()) return;
    define_all(library);
    nvml.by_pci = gv_cuda_symbol(library, "nvmlDeviceGetHandleByPciBusId_v2");
    nvml.clock = gv_cuda_symbol(library, "nvmlDeviceGetClockInfo");
    nvml.reasons = gv_cuda_symbol(library, "nvmlDeviceGetCurrentClocksEventReasons");
    if (!nvml.reasons) nvml.reasons = gv_cuda_symbol(library, "nvmlDeviceGetCurrentClocksThrottleReasons");
}

void gv_cuda_sample_gpus(void) {
    static int64_t due_ns;
    int64_t start_ns = gv_clock_ns(CLOCK_MONOTONIC), cpu_ns = gv_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (!nvml.by_pci || !nvml.clock || start_ns < due_ns) return;
    for (struct used *gpu = used; gpu < used + MAX_GPUS; gpu++) {
        unsigned core_mhz, memory_mhz = 0;
        unsigned long long reasons = 0;
        if (!gpu->id || (!gpu->handle && nvml.by_pci(gpu->pci, &gpu->handle))) continue;
        if (nvml.clock(gpu->handle, GV_NVML_CLOCK_SM, &core_mhz)) continue;
        nvml.clock(gpu->handle, GV_NVML_CLOCK_MEM, &memory_mhz);
        if (nvml.reasons) nvml.reasons(gpu->handle, &reasons);
        gv_device_sample(gpu->id, core_mhz, memory_mhz, reasons);
    }
    due_ns = start_ns + SAMPLING_SHARE * (gv_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
}
