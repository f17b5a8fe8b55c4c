/* The out-of-memory killer leaves its victim no last word. So the trace keeps up with growing memory, and says how much
 * there is; and the ranks that survive tell when the killer struck their host. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/descriptor.h"
#include "core/fork.h"
#include "evidence/proc.h"
#include "failures/hooks.h"

#define SURGES_TO_LIMIT 32 /* a process's memory can cause this many early writes in its life */

static struct {
    int64_t limit_bytes, written_peak_bytes, kills, kill_ns;
    struct gv_descriptor counts;
} self;

GV_AFTER_FORK { memset(&self, 0, sizeof self); }

/* The least of the cgroup's own and those above it. In a container, only the end of the path may exist. */
static int64_t limit_of_cgroup(const char *mount, char *cgroup, const char *file) {
    int64_t least = INT64_MAX;
    for (char *end = cgroup + strlen(cgroup); end; end = strrchr(cgroup, '/')) {
        char path[PATH_MAX + 128], text[32];
        *end = 0;
        snprintf(path, sizeof path, "%s%s/%s", mount, cgroup, file);
        if (gv_read_file(path, text, sizeof text) && atoll(text) > 0) least = gv_least(least, atoll(text));
    }
    return least;
}

static int64_t find_limit_bytes(void) {
    int64_t least = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    char lines[PATH_MAX], *rest = lines;
    gv_read_file("/proc/self/cgroup", lines, sizeof lines);
    for (char *line; (line = strsep(&rest, "\n"));) {
        char *version_1 = strstr(line, ":memory:");
        if (version_1)
            least = gv_least(least, limit_of_cgroup("/sys/fs/cgroup/memory", version_1 + strlen(":memory:"), "memory.limit_in_bytes"));
        else if (!strncmp(line, "0::", 3))
            least = gv_least(least, limit_of_cgroup("/sys/fs/cgroup", line + 3, "memory.max"));
    }
    return gv_most(least, 1);
}

static int64_t peak_bytes(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss * 1024LL;
}

bool gv_memory_has_surged(void) { return self.limit_bytes && peak_bytes() - self.written_peak_bytes > self.limit_bytes / SURGES_TO_LIMIT; }

void gv_describe_memory(struct gv_text *status) {
    static char text[16384];
    int64_t kills = gv_reread(&self.counts, "/proc/vmstat", text, sizeof text) ? gv_number_after(text, "oom_kill ") : -1;
    if (!self.limit_bytes) self.limit_bytes = find_limit_bytes();
    else if (kills > self.kills && self.kills >= 0) self.kill_ns = gv_clock_ns(CLOCK_MONOTONIC);
    self.kills = kills;
    self.written_peak_bytes = peak_bytes();
    gv_text_printf(status, ",\"memory_limit_bytes\":%" PRId64, self.limit_bytes);
    if (self.kill_ns) gv_text_printf(status, ",\"oom_kill_ns\":%" PRId64, self.kill_ns);
}
