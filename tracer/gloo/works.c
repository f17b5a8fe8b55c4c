#include "gloo/works.h"

#include <string.h>

#include "core/fork.h"
#include "core/calls.h"

#define MAX_WORKS 2048 /* beyond this, the oldest counts as dropped */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
GV_HELD_AT_FORK(lock);
static struct gloo_work works[MAX_WORKS]; /* oldest first */
static _Atomic size_t count;

static void forget(struct gloo_work *work) { memmove(work, work + 1, (works + --count - work) * sizeof *work); }

static struct gloo_work *with_handle(const void *handle) {
    for (size_t i = count; i--;)
        if (works[i].handle == handle) return &works[i];
    return NULL;
}

static void drop(struct gv_thread *thread, struct gloo_work *work) {
    gv_end_request(thread, GV_ROLE_FREED, work->request, work->peer, work->tag, work->bytes);
    forget(work);
}

void gloo_add_work(struct gv_thread *thread, struct gloo_work work) {
    pthread_mutex_lock(&lock);
    struct gloo_work *earlier = with_handle(work.handle);
    if (earlier && earlier->has_future) earlier->handle = NULL, earlier->finished = true;
    else if (earlier) drop(thread, earlier);
    if (count == MAX_WORKS) drop(thread, works);
    works[count++] = work;
    pthread_mutex_unlock(&lock);
}

#define MARK(flag)                                  \
    if (!count) return;                             \
    pthread_mutex_lock(&lock);                      \
    struct gloo_work *work = with_handle(handle);   \
    if (work) work->flag = true;                    \
    pthread_mutex_unlock(&lock)

void gloo_work_has_future(const void *handle) { MARK(has_future); }

void gloo_work_finished(const void *handle) { MARK(finished); }

static struct gloo_work *oldest(enum gloo_awaited awaited, const void *handle) {
    if (awaited == GLOO_ONE_WORK) return with_handle(handle);
    for (struct gloo_work *work = works; work < works + count; work++)
        if (work->has_future && (awaited == GLOO_FUTURES || work->finished)) return work;
    return NULL;
}

bool gloo_find_work(enum gloo_awaited awaited, const void *handle, bool take, struct gloo_work *work) {
    if (!count) return false;
    pthread_mutex_lock(&lock);
    struct gloo_work *found = oldest(awaited, handle);
    if (found) *work = *found;
    if (found && take) forget(found);
    pthread_mutex_unlock(&lock);
    return found;
}
