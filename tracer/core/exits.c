/* The ways out of a process that run no exit handlers. Each writes the trace first. */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/finish.h"
#include "core/record.h"
#include "core/state.h"
#include "failures/hooks.h"

static struct {
    void (*_exit)(int);
    int (*execve)(const char *, char *const[], char *const[]);
    int (*execv)(const char *, char *const[]);
    int (*execvp)(const char *, char *const[]);
    int (*execvpe)(const char *, char *const[], char *const[]);
    int (*fexecve)(int, char *const[], char *const[]);
    int (*daemon)(int, int);
} next;

#define FIND(name) (next.name = dlsym(RTLD_NEXT, #name))

/* Looked up at load, because dlsym is not safe after a fork or in a signal handler. */
__attribute__((constructor)) static void find_next(void) {
    FIND(_exit), FIND(execve), FIND(execv), FIND(execvp), FIND(execvpe), FIND(fexecve), FIND(daemon);
}

GV_EXPORT void _exit(int status) {
    gv_note_exit(status);
    gv_finish(true);
    if (next._exit) next._exit(status);
    for (;;) syscall(SYS_exit_group, status);
}

GV_EXPORT void _Exit(int status) { _exit(status); }

/* If the exec fails, the trace must say again that the process is running. */
#define EXEC(name, ...) \
    gv_finish(false); \
    if (!next.name) find_next(); /* an earlier constructor may exec */ \
    int result = next.name(__VA_ARGS__); \
    gv_flush(); \
    return result

GV_EXPORT int execve(const char *path, char *const argv[], char *const envp[]) { EXEC(execve, path, argv, envp); }
GV_EXPORT int execv(const char *path, char *const argv[]) { EXEC(execv, path, argv); }
GV_EXPORT int execvp(const char *file, char *const argv[]) { EXEC(execvp, file, argv); }
GV_EXPORT int execvpe(const char *file, char *const argv[], char *const envp[]) { EXEC(execvpe, file, argv, envp); }
GV_EXPORT int fexecve(int fd, char *const argv[], char *const envp[]) { EXEC(fexecve, fd, argv, envp); }
/* Its parent leaves by libc's own _exit, and its child has nothing to flush. */
GV_EXPORT int daemon(int keep_directory, int keep_streams) { EXEC(daemon, keep_directory, keep_streams); }

enum list_form { PLAIN, SEARCH_PATH, WITH_ENVIRONMENT };

/* libc's own list forms would bypass the functions above. */
static int exec_list(enum list_form form, const char *path, const char *first, va_list rest) {
    size_t count = 0;
    va_list counting;
    va_copy(counting, rest);
    for (const char *argument = first; argument; argument = va_arg(counting, const char *)) count++;
    va_end(counting);
    char *argv[count + 1];
    argv[0] = (char *)first;
    for (size_t i = 1; i <= count; i++) argv[i] = va_arg(rest, char *);
    if (form == WITH_ENVIRONMENT) return execve(path, argv, va_arg(rest, char *const *));
    return form == SEARCH_PATH ? execvp(path, argv) : execv(path, argv);
}

#define EXEC_LIST(form) \
    va_list rest; \
    va_start(rest, first); \
    int result = exec_list(form, path, first, rest); \
    va_end(rest); \
    return result

GV_EXPORT int execl(const char *path, const char *first, ...) { EXEC_LIST(PLAIN); }
GV_EXPORT int execlp(const char *path, const char *first, ...) { EXEC_LIST(SEARCH_PATH); }
GV_EXPORT int execle(const char *path, const char *first, ...) { EXEC_LIST(WITH_ENVIRONMENT); }
