/* Names our small libraries to the GPU libraries that load a tool by themselves. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/launcher.h"

#define NCCL_VARIABLE "NCCL_PROFILER_PLUGIN"
#define NCCL_PLUGIN "libgvarp-nccl.so"
#define NEWEST_NCCL_PROFILER 16 /* NCCL 2.30 has version 6 */

static bool beside(const char *library, const char *name, char path[PATH_MAX]) {
    int length = snprintf(path, PATH_MAX, "%.*s%s", (int)(basename(library) - library), library, name);
    return length < PATH_MAX && !access(path, R_OK);
}

static bool configures_profiler(const char *directory, const char *name) {
    char text[PATH_MAX];
    snprintf(text, sizeof text, "%s%s", directory ? directory : "", name ? name : "");
    FILE *file = fopen(text, "re");
    bool found = false;
    while (file && !found && fgets(text, sizeof text, file)) found = !strncmp(text, NCCL_VARIABLE "=", sizeof NCCL_VARIABLE);
    if (file) fclose(file);
    return found;
}

static bool holds_profiler(const char *format, const char *name) {
    char text[PATH_MAX];
    snprintf(text, sizeof text, format, name);
    void *library = dlopen(text, RTLD_LAZY | RTLD_LOCAL);
    for (int version = 1; library && version <= NEWEST_NCCL_PROFILER; version++) {
        snprintf(text, sizeof text, "ncclProfiler_v%d", version);
        if (dlsym(library, text)) return true;
    }
    return false;
}

static bool library_holds_profiler(void) {
    const char *network = getenv("NCCL_NET_PLUGIN");
    if (holds_profiler("%s", "libnccl-profiler.so")) return true;
    if (!network || !*network) return holds_profiler("%s", "libnccl-net.so");
    return holds_profiler("%s", network) || holds_profiler("libnccl-net-%s.so", network);
}

/* A child asks, because a library's constructor may change what the program inherits, or crash. If in doubt, true. */
static bool asked_apart(bool (*question)(void)) {
    bool answer = true;
    int ends[2];
    if (pipe(ends)) return answer;
    pid_t child = fork();
    if (!child) _exit(write(ends[1], &(bool){question()}, sizeof answer) < 0);
    close(ends[1]);
    if (TEMP_FAILURE_RETRY(read(ends[0], &answer, sizeof answer)) < 0) answer = true;
    close(ends[0]);
    if (child > 0) TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return answer;
}

/* These are the places where NCCL looks for one. */
static bool user_has_nccl_profiler(void) {
    const char *named = getenv(NCCL_VARIABLE);
    if (named && *named) return strcmp(basename(named), NCCL_PLUGIN);
    return configures_profiler(NULL, getenv("NCCL_CONF_FILE")) || configures_profiler(getenv("HOME"), "/.nccl.conf") ||
           configures_profiler("/etc", "/nccl.conf") || asked_apart(library_holds_profiler);
}

void gv_offer_plugins(const char *library) {
    char path[PATH_MAX];
    if (beside(library, NCCL_PLUGIN, path) && !user_has_nccl_profiler()) setenv(NCCL_VARIABLE, path, 1);
}
