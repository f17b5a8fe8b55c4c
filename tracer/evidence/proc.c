#include "evidence/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/state.h"

/* The fields of /proc/PID/stat, numbered as in proc(5). */
enum { STATE = 3, PARENT, MAJOR_FAULTS = 12, USER = 14, SYSTEM, CHILDREN_USER, CHILDREN_SYSTEM, THREADS = 20, START = 22, CPU = 39 };

int64_t gv_clock_tick_ns(void) { return 1000000000 / sysconf(_SC_CLK_TCK); }

bool gv_parse_status(const char *line, struct gv_task_status *status) {
    /* The name may hold spaces and parentheses. */
    const char *name = strchr(line, '('), *after = strrchr(line, ')');
    if (!name || !after || after < name || !after[1] || !after[2]) return false;
    int64_t fields[CPU + 1], tick_ns = gv_clock_tick_ns();
    char *next = (char *)after + 3;
    for (int field = PARENT; field <= CPU; field++) {
        if (*next != ' ') return false;
        fields[field] = strtoull(next, &next, 10);
    }
    *status = (struct gv_task_status){
        .state = after[2], .parent = fields[PARENT], .threads = fields[THREADS], .cpu = fields[CPU],
        .major_faults = fields[MAJOR_FAULTS], .cpu_ns = (fields[USER] + fields[SYSTEM]) * tick_ns,
        .children_ns = (fields[CHILDREN_USER] + fields[CHILDREN_SYSTEM]) * tick_ns, .start_ns = fields[START] * tick_ns};
    memcpy(status->name, name + 1, gv_least(after - name - 1, sizeof status->name - 1));
    return true;
}

bool gv_read_status(int pid, int tid, struct gv_task_status *status) {
    char path[64], line[1024];
    if (tid) snprintf(path, sizeof path, "/proc/%d/task/%d/stat", pid, tid);
    else snprintf(path, sizeof path, "/proc/%d/stat", pid);
    return gv_read_file(path, line, sizeof line) && gv_parse_status(line, status);
}

size_t gv_reread(struct gv_descriptor *descriptor, const char *path, char *buffer, size_t size) {
    struct stat status;
    if (!gv_descriptor_intact(descriptor, &status)) *descriptor = gv_descriptor_of(open(path, O_RDONLY | O_CLOEXEC));
    size_t length = descriptor->open ? gv_most(pread(descriptor->fd, buffer, size - 1, 0), 0) : 0;
    buffer[length] = 0;
    return length;
}

int64_t gv_number_after(const char *text, const char *key) {
    for (const char *found = text; (found = strstr(found, key)); found++)
        if (found == text || found[-1] == '\n') return strtoll(found + strlen(key), NULL, 10);
    return -1;
}

/* The kernel's encoding of a task's clock, which clock_getcpuclockid and pthread_getcpuclockid use too. */
static int64_t cpu_ns(int id, bool of_thread) {
    enum { SCHEDULER_CLOCK = 2, PER_THREAD = 4 };
    struct timespec used;
    if (clock_gettime((clockid_t)(~(unsigned)id << 3 | SCHEDULER_CLOCK | (of_thread ? PER_THREAD : 0)), &used)) return -1;
    return used.tv_sec * 1000000000LL + used.tv_nsec;
}

int64_t gv_thread_cpu_ns(int tid) { return cpu_ns(tid, true); }

int64_t gv_process_cpu_ns(int pid) { return cpu_ns(pid, false); }

static int compare_ids(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static bool add_id(struct gv_ids *list, int id) {
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->capacity + 64;
        int *ids = realloc(list->ids, capacity * sizeof *ids);
        if (!ids) return false;
        *list = (struct gv_ids){ids, list->count, capacity};
    }
    list->ids[list->count++] = id;
    return true;
}

bool gv_list_ids(struct gv_ids *list, const char *directory) {
    list->count = 0;
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return false;
    DIR *entries = fdopendir(fd);
    if (!entries) return close(fd), false;
    bool complete = true;
    for (struct dirent *entry; complete && (entry = readdir(entries));)
        if (*entry->d_name > '0' && *entry->d_name <= '9') complete = add_id(list, atoi(entry->d_name));
    closedir(entries);
    if (list->count) qsort(list->ids, list->count, sizeof *list->ids, compare_ids);
    return complete && list->count;
}

const char *gv_writer_name(void) {
    static char name[16];
    const struct gv_identity *identity = &gv_process.identity;
    uint32_t job = gv_hash_text(0, *identity->run ? identity->run : identity->directory) >> 32;
    snprintf(name, sizeof name, GV_OWN_THREAD_PREFIX "%08x", job);
    return name;
}
