/* Without privileges, the kernel drops a sample that falls into its own code. A periodic event would therefore miss the
 * time of page faults and system calls. This one tries again until the thread is back, and so finds who caused them. */
#include "stacks/snapshot.h"

#include <asm/perf_regs.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Of the thread's CPU time, before the first try and between tries. The sampler's visit delays a rank, and its peers wait for
 * that at their next message, so a prompt snapshot sees too much of MPI. Each try also interrupts the thread. */
#define PROMPT_NS 100000
#define PATIENT_NS 1500000
#define KERNEL_SHARE 0.25 /* a thread that is in the kernel at more of the first tries gets prompt ones */
#define MEMORY_SAMPLES 8
#define RING_BYTES 32768

/* The kernel writes registers in the order of their numbers. */
#ifdef __aarch64__
#define REGISTERS (1ULL << PERF_REG_ARM64_X29 | 1ULL << PERF_REG_ARM64_LR | 1ULL << PERF_REG_ARM64_SP | 1ULL << PERF_REG_ARM64_PC)
struct registers {
    uint64_t fp, lr, sp, pc;
};
#else
#define REGISTERS (1ULL << PERF_REG_X86_BP | 1ULL << PERF_REG_X86_SP | 1ULL << PERF_REG_X86_IP)
struct registers {
    uint64_t fp, sp, pc;
};
#endif

/* The stack follows, and then how many of its bytes could be copied. */
struct sample {
    struct perf_event_header header;
    uint64_t clock_ns, abi; /* the clock runs only while the event waits for its sample */
    struct registers registers;
    uint64_t stack_bytes;
};

static size_t mapped_bytes(void) { return getpagesize() + gv_most(RING_BYTES, getpagesize()); }

int gv_camera_open(struct gv_camera *camera, int tid) {
    struct perf_event_attr attributes = {
        .size = sizeof attributes, .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK, .sample_period = PROMPT_NS,
        .sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER, .sample_regs_user = REGISTERS,
        .sample_stack_user = GV_SNAPSHOT_BYTES, .disabled = 1, .exclude_kernel = 1, .exclude_hv = 1};
    int fd = syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0) return errno;
    void *ring = mmap(NULL, mapped_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED) {
        close(fd);
        return ENOMEM;
    }
    *camera = (struct gv_camera){.event = gv_descriptor_of(fd), .ring = ring, .period_ns = PROMPT_NS};
    return 0;
}

void gv_camera_close(struct gv_camera *camera) {
    if (camera->ring) munmap(camera->ring, mapped_bytes());
    gv_descriptor_close(&camera->event);
    *camera = (struct gv_camera){0};
}

void gv_camera_arm(struct gv_camera *camera, bool prompt) {
    /* One that is still armed has met a long system call. */
    uint64_t period_ns = !camera->armed && (prompt || camera->kernel_share > KERNEL_SHARE) ? PROMPT_NS : PATIENT_NS;
    if (period_ns != camera->period_ns) ioctl(camera->event.fd, PERF_EVENT_IOC_PERIOD, &period_ns);
    camera->period_ns = period_ns;
    /* The event turns itself off after one sample. */
    if (!camera->armed) camera->armed = !ioctl(camera->event.fd, PERF_EVENT_IOC_REFRESH, 1);
}

static void read_ring(const struct gv_camera *camera, uint64_t position, void *to, size_t bytes) {
    size_t size = mapped_bytes() - getpagesize(), offset = position % size, first = gv_least(bytes, size - offset);
    const char *data = (const char *)camera->ring + getpagesize();
    memcpy(to, data + offset, first);
    memcpy((char *)to + first, data, bytes - first);
}

bool gv_camera_take(struct gv_camera *camera, struct gv_snapshot *snapshot) {
    uint64_t head = __atomic_load_n(&camera->ring->data_head, __ATOMIC_ACQUIRE), tail = camera->ring->data_tail;
    bool found = false;
    for (struct sample sample; tail < head; tail += gv_most(sample.header.size, sizeof sample.header)) {
        read_ring(camera, tail, &sample, sizeof sample);
        if (sample.header.type != PERF_RECORD_SAMPLE) continue;
        snapshot->prompt = camera->period_ns == PROMPT_NS;
        snapshot->late = sample.clock_ns - camera->clock_ns > 2 * camera->period_ns;
        camera->kernel_share += (snapshot->late - camera->kernel_share) / MEMORY_SAMPLES;
        camera->armed = false, camera->clock_ns = sample.clock_ns;
        if (sample.abi != PERF_SAMPLE_REGS_ABI_64 || !sample.stack_bytes || sample.stack_bytes > GV_SNAPSHOT_BYTES) continue;
        uint64_t copied;
        read_ring(camera, tail + sizeof sample + sample.stack_bytes, &copied, sizeof copied);
        snapshot->pc = sample.registers.pc, snapshot->sp = sample.registers.sp, snapshot->fp = sample.registers.fp;
#ifdef __aarch64__
        snapshot->lr = sample.registers.lr;
#endif
        snapshot->bytes = copied < sample.stack_bytes ? copied : sample.stack_bytes;
        read_ring(camera, tail + sizeof sample, snapshot->stack, snapshot->bytes);
        found = true;
    }
    __atomic_store_n(&camera->ring->data_tail, head, __ATOMIC_RELEASE);
    return found;
}
