#include "evidence/quota.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/fork.h"
#include "evidence/proc.h"

#define MAX_COUNTS 4 /* the cgroup's own, and the three innermost with a quota */

/* A file that counts throttled time. */
struct count {
    char path[PATH_MAX];
    struct gv_descriptor file;
    int64_t throttled_ns;
    int64_t quota_millicores; /* of its cgroup; 0 for the count that includes the ancestors' quotas */
};

static struct {
    bool searched, version_1;
    char mount[PATH_MAX], root[PATH_MAX]; /* where the hierarchy is mounted, and which part of it */
    struct gv_descriptor membership, usage;
    char usage_path[PATH_MAX + 16];
    int64_t used_ns;
    struct count counts[MAX_COUNTS];
    size_t count;
    bool known;
    int64_t quota_millicores;
} self;

GV_AFTER_FORK {
    gv_descriptor_close(&self.membership);
    gv_descriptor_close(&self.usage);
    for (size_t i = 0; i < MAX_COUNTS; i++) gv_descriptor_close(&self.counts[i].file);
    memset(&self, 0, sizeof self);
}

/* Whether the comma-separated `list` names the CPU controller. */
static bool lists_cpu(const char *list) {
    for (const char *found = list; (found = strstr(found, "cpu")); found++)
        if ((found == list || found[-1] == ',') && strchr(",:\n", found[3])) return true;
    return false;
}

/* mountinfo writes spaces and the like as octal escapes. */
static void unescape(char *to, const char *from) {
    for (const char *end = to + PATH_MAX - 1; *from && to < end;) {
        bool escaped = *from == '\\' && strspn(from + 1, "01234567") >= 3;
        *to++ = escaped ? (from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0') : *from;
        from += escaped ? 4 : 1;
    }
    *to = 0;
}

/* Where both versions are mounted, the controller belongs to version 1. */
static void find_mount(void) {
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    if (!mounts) return;
    char *line = NULL;
    for (size_t capacity = 0; !self.version_1 && getline(&line, &capacity, mounts) > 0;) {
        const char *type = strstr(line, " - cgroup");
        if (!type) continue;
        bool version_1 = type[strlen(" - cgroup")] == ' ';
        if (version_1 ? !lists_cpu(strrchr(type, ' ') + 1) : *self.mount) continue;
        char *rest = line, *root = NULL;
        for (int field = 0; field < 4; field++) root = strsep(&rest, " ");
        char *mount = strsep(&rest, " ");
        if (!mount) continue;
        unescape(self.root, strcmp(root, "/") ? root : "");
        unescape(self.mount, mount);
        self.version_1 = version_1;
    }
    free(line);
    fclose(mounts);
}

static bool find_directory(char directory[PATH_MAX]) {
    char lines[2 * PATH_MAX], *rest = lines;
    if (!*self.mount || !gv_reread(&self.membership, "/proc/self/cgroup", lines, sizeof lines)) return false;
    for (char *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line || (self.version_1 ? !lists_cpu(controllers) : *controllers)) continue;
        size_t skipped = strlen(self.root);
        if (strncmp(line, self.root, skipped) || !strncmp(line, "/..", 3)) return false; /* outside what is mounted */
        return snprintf(directory, PATH_MAX, "%s%s", self.mount, strcmp(line + skipped, "/") ? line + skipped : "") < PATH_MAX;
    }
    return false;
}

static bool read_setting(const char *directory, const char *name, char text[64]) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", directory, name) < PATH_MAX && gv_read_file(path, text, 64);
}

/* 0 without a quota. */
static int64_t read_quota_millicores(const char *directory) {
    char text[64], *period = text;
    if (!read_setting(directory, self.version_1 ? "cpu.cfs_quota_us" : "cpu.max", text)) return 0;
    int64_t quota_us = strtoll(text, &period, 10);
    if (quota_us <= 0 || (self.version_1 && !read_setting(directory, "cpu.cfs_period_us", period = text))) return 0;
    return gv_most(1000 * quota_us / gv_most(strtoll(period, NULL, 10), 1), 1);
}

static int64_t read_throttled_ns(struct count *count) {
    char text[1024];
    gv_reread(&count->file, count->path, text, sizeof text);
    int64_t amount = gv_number_after(text, self.version_1 ? "throttled_time " : "throttled_usec ");
    return amount < 0 || self.version_1 ? amount : 1000 * amount;
}

/* A count that was watched before keeps its last reading. */
static void watch(const char *directory, const char *name, int64_t quota_millicores) {
    char path[PATH_MAX];
    if (self.count == MAX_COUNTS || snprintf(path, sizeof path, "%s/%s", directory, name) >= PATH_MAX) return;
    struct count *count = &self.counts[self.count++];
    count->quota_millicores = quota_millicores;
    if (!strcmp(count->path, path)) return;
    gv_descriptor_close(&count->file);
    strcpy(count->path, path);
    count->throttled_ns = -1;
}

static void find_quotas(void) {
    char directory[PATH_MAX];
    if (!self.searched) find_mount();
    self.searched = true;
    self.count = self.quota_millicores = 0;
    if (!(self.known = find_directory(directory))) return;
    /* Since Linux 6.6 this file includes the quotas of ancestors, which a container cannot see. */
    watch(directory, "cpu.stat.local", 0);
    if (self.counts->throttled_ns == -1) gv_descriptor_close(&self.usage), self.used_ns = -1; /* it is another cgroup */
    snprintf(self.usage_path, sizeof self.usage_path, "%s/cpu.stat", directory);
    for (char *end = directory + strlen(directory); end && end >= directory + strlen(self.mount); end = strrchr(directory, '/')) {
        *end = 0;
        int64_t millicores = read_quota_millicores(directory);
        if (!millicores) continue;
        if (!self.quota_millicores || millicores < self.quota_millicores) self.quota_millicores = millicores;
        watch(directory, "cpu.stat", millicores);
    }
}

/* The CPU time of the process's own cgroup since the previous reading. Version 1 does not tell, so there it is the quota's. */
static int64_t read_own_use_ns(int64_t span_ns) {
    if (self.version_1) return span_ns / 1000 * self.quota_millicores;
    char text[1024];
    gv_reread(&self.usage, self.usage_path, text, sizeof text);
    int64_t before_ns = self.used_ns;
    self.used_ns = 1000 * gv_number_after(text, "usage_usec ");
    return before_ns < 0 ? 0 : gv_most(self.used_ns - before_ns, 0);
}

/* The kernel sums throttled time over the cgroup's cores, as it does CPU time. All cores are throttled together, so the
 * throttled share of those two sums is also the throttled share of the span. */
static int64_t in_wall_time(int64_t summed_ns, int64_t ran_ns, int64_t span_ns) {
    return summed_ns <= 0 ? 0 : gv_least(summed_ns, (double)span_ns * summed_ns / (summed_ns + ran_ns));
}

struct gv_throttling gv_read_throttling(int64_t span_ns, bool look_again) {
    if (look_again || !self.searched) find_quotas();
    int64_t most_ns = 0;
    bool complete = self.known;
    for (size_t i = 0; i < self.count; i++) {
        struct count *count = &self.counts[i];
        bool optional = i == 0, absent = count->throttled_ns == INT64_MIN;
        if (absent && !look_again) continue;
        int64_t before_ns = count->throttled_ns, now_ns = read_throttled_ns(count);
        count->throttled_ns = optional && now_ns < 0 ? INT64_MIN : now_ns;
        /* A cgroup that is throttled has used all of its quota. */
        int64_t ran_ns = !optional ? span_ns / 1000 * count->quota_millicores : now_ns >= 0 ? read_own_use_ns(span_ns) : 0;
        if (before_ns >= 0 && now_ns >= 0) most_ns = gv_most(most_ns, in_wall_time(now_ns - before_ns, ran_ns, span_ns));
        else if (now_ns > 0 || (now_ns < 0 && !optional)) complete = false;
    }
    return (struct gv_throttling){complete || most_ns ? most_ns : -1, self.quota_millicores};
}
