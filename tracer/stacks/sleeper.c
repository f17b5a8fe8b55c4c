/* /proc tells where a sleeping thread entered the kernel, and its stack stands still until it wakes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#include "stacks/snapshot.h"

#define SLEEPER_BYTES 12288 /* less than a running thread's, since the sampler may hold the program's core meanwhile */

bool gv_snapshot_of_sleeper(int pid, int tid, struct gv_snapshot *snapshot) {
    char path[64], line[256];
    snprintf(path, sizeof path, "/proc/%d/task/%d/syscall", pid, tid);
    /* The line is "running", or it ends with the stack pointer and the program counter. */
    char *last = gv_read_file(path, line, sizeof line) ? strrchr(line, ' ') : NULL;
    if (!last) return false;
    *last = 0;
    char *before = strrchr(line, ' ');
    if (!before) return false;
    snapshot->sp = strtoull(before, NULL, 16), snapshot->pc = strtoull(last + 1, NULL, 16);
    snapshot->fp = snapshot->lr = snapshot->late = 0;
    struct iovec local = {snapshot->stack, SLEEPER_BYTES}, remote = {(void *)snapshot->sp, SLEEPER_BYTES};
    snapshot->bytes = gv_most(process_vm_readv(pid, &local, 1, &remote, 1, 0), 0);
    return snapshot->pc;
}
