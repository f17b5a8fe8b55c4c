#include "network/strangers.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "evidence/proc.h"

#define MAX_GENERATIONS 8 /* from a data loader's worker up to its rank */

static bool has_the_jobs_writer(int pid) {
    char path[64], name[GV_TASK_NAME_BYTES];
    struct gv_ids tids = {0};
    const char *writer = gv_writer_name();
    bool found = false;
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    gv_list_ids(&tids, path);
    for (size_t i = 0; !found && tids.count > 1 && i < tids.count; i++) {
        snprintf(path, sizeof path, "/proc/%d/task/%d/comm", pid, tids.ids[i]);
        found = gv_read_file(path, name, sizeof name) && !strncmp(name, writer, strlen(writer));
    }
    free(tids.ids);
    return found;
}

/* A rank's children count too, since they inherit its sockets. */
static bool is_of_the_job(int pid) {
    struct gv_task_status status;
    for (int generation = 0; generation < MAX_GENERATIONS && pid > 0; generation++) {
        if (has_the_jobs_writer(pid)) return true;
        pid = gv_read_status(pid, 0, &status) ? status.parent : 0;
    }
    return false;
}

static void visit_sockets(int pid, void (*visit)(uint32_t)) {
    char path[64], target[64];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *descriptors = opendir(path);
    if (!descriptors) return;
    bool is_stranger = false; /* most processes have no socket, and then nobody needs to know */
    for (struct dirent *entry; (entry = readdir(descriptors));) {
        uint32_t inode;
        target[gv_most(readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1), 0)] = 0;
        if (sscanf(target, "socket:[%" SCNu32, &inode) != 1) continue;
        if (!is_stranger && is_of_the_job(pid)) break;
        is_stranger = true;
        visit(inode);
    }
    closedir(descriptors);
}

void gv_visit_strangers_sockets(void (*visit)(uint32_t)) {
    struct gv_ids pids = {0};
    uid_t user = geteuid();
    gv_list_ids(&pids, "/proc");
    for (size_t i = 0; i < pids.count; i++) {
        char path[64];
        struct stat status;
        snprintf(path, sizeof path, "/proc/%d", pids.ids[i]);
        if (!stat(path, &status) && status.st_uid == user) visit_sockets(pids.ids[i], visit);
    }
    free(pids.ids);
}
