#include "evidence/cores.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LINE_BYTES 160 /* of a core in /proc/stat, after years of uptime */

enum { USER, NICE, SYSTEM, IDLE, IO_WAIT, INTERRUPT, SOFT_INTERRUPT, STEAL, FIELDS };

static struct {
    struct gv_descriptor file;
    int count;
    char *text;
    struct core {
        bool known;
        int64_t steal, interrupt;
    } *cores;
} self;

static bool allocate(void) {
    self.count = gv_least(gv_most(sysconf(_SC_NPROCESSORS_CONF), 1), GV_MAX_CORES);
    if (!self.cores) self.cores = calloc(self.count, sizeof *self.cores);
    return self.cores && (self.text = malloc((self.count + 2) * LINE_BYTES));
}

struct gv_core_losses gv_read_core_losses(const struct gv_cores *cores) {
    struct gv_core_losses most = {-1, -1};
    if (!self.text && !allocate()) return most;
    gv_reread(&self.file, "/proc/stat", self.text, (self.count + 2) * LINE_BYTES);
    int64_t tick_ns = gv_clock_tick_ns();
    for (char *next = self.text; (next = strstr(next, "\ncpu"));) {
        int64_t cpu = strtol(next + strlen("\ncpu"), &next, 10), ticks[FIELDS];
        for (int field = 0; field < FIELDS; field++) ticks[field] = strtoll(next, &next, 10);
        if (!*next || cpu < 0 || cpu >= self.count) continue;
        /* gVisor prints zeros for everything. */
        struct core before = self.cores[cpu];
        struct core now = self.cores[cpu] =
            (struct core){ticks[USER] || ticks[SYSTEM] || ticks[IDLE], ticks[STEAL], ticks[INTERRUPT] + ticks[SOFT_INTERRUPT]};
        if (!before.known || !now.known || !gv_has_core(cores, cpu)) continue;
        most.steal_ns = gv_most(most.steal_ns, gv_most(now.steal - before.steal, 0) * tick_ns);
        most.interrupt_ns = gv_most(most.interrupt_ns, gv_most(now.interrupt - before.interrupt, 0) * tick_ns);
    }
    return most;
}
