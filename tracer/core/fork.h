/* A forked child records into a file of its own. It keeps the ids of its parent's nodes, modules, devices and
 * communicators, but none of its threads, and nothing that waited to be written. */
#pragma once
#include "core/base.h"

struct gv_fork_hook {
    pthread_mutex_t *lock;
    void (*reset)(void);
};

#define GV_FORK_HOOK(name, ...) \
    static const struct gv_fork_hook name __attribute__((section("gv_fork_hooks"), used, aligned(8))) = {__VA_ARGS__}

/* The fork waits until this mutex is free, so that what it guards is whole in the child. For short holds only. */
#define GV_HELD_AT_FORK(mutex) GV_FORK_HOOK(held_at_fork_##mutex, .lock = &mutex)

/* Begins the file's one function that runs in the child of a recording process, before anything records there. */
#define GV_AFTER_FORK \
    static void after_fork(void); \
    GV_FORK_HOOK(fork_hook, .reset = after_fork); \
    static void after_fork(void)

void gv_follow_forks(void);
