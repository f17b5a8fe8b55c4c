/* The ways in which a thread waits for what it has posted to Gloo. */
#include "gloo/works.h"
#include "gloo/wrapper.h"
#include "python/loop.h"
#include "python/redirect.h"
#include "torch/abi.h"

#ifdef __x86_64__

static const struct gv_function function = {"gloo::wait", GV_KIND_COMM, NULL};

static int32_t sender_of(const struct gloo_work *work) {
    int (*source)(const void *) = TORCH_FUNCTION(__typeof__(source), "_ZNK4c10d16ProcessGroupGloo8RecvWork10sourceRankEv");
    return source ? gloo_rank_at(&work->group, source(work->handle)) : GV_PEER_NONE;
}

/* NULL if the wait is for nothing that was recorded, as for another back end's work. */
static struct gv_thread *begin_wait(enum gloo_awaited awaited, const void *handle) {
    struct gloo_work first;
    if (gv_passing_through() || !gloo_find_work(awaited, handle, false, &first)) return NULL;
    return gloo_enter(&function, first.group.comm, first.peer);
}

static void end_wait(struct gv_thread *thread, enum gloo_awaited awaited, const void *handle) {
    if (!thread) return;
    for (struct gloo_work work; gloo_find_work(awaited, handle, true, &work);)
        gv_end_request(thread, GV_ROLE_COMPLETE, work.request, work.peer == GV_PEER_ANY ? sender_of(&work) : work.peer, work.tag,
                       work.bytes);
    gv_leave(thread);
    py_batch_done(thread);
}

#define WAIT(wrapper, class)                                                               \
    TORCH_WRAPPER(void *, wrapper, class WITH_TIMEOUT, (void *handle, void *timeout)) {    \
        struct gv_thread *thread = begin_wait(GLOO_ONE_WORK, handle);                      \
        void *result = GLOO_CALL(thread, class WITH_TIMEOUT, handle, timeout);             \
        end_wait(thread, GLOO_ONE_WORK, handle);                                           \
        return result;                                                                     \
    }
#define WITH_TIMEOUT "4waitENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE"
WAIT(gloo_wait, "_ZN4c10d4Work")
WAIT(gloo_wait_for_send, GLOO_METHOD("8SendWork"))
WAIT(gloo_wait_for_receive, GLOO_METHOD("8RecvWork"))

/* DDP waits for its buckets' futures here, and copies each into the gradients. */
#define END_OF_BACKWARD "_ZN4c10d7Reducer17finalize_backwardEv"
TORCH_WRAPPER(void, gloo_end_backward, END_OF_BACKWARD, (void *reducer)) {
    struct gv_thread *thread = begin_wait(GLOO_FUTURES, NULL);
    GLOO_CALL(thread, END_OF_BACKWARD, reducer);
    end_wait(thread, GLOO_FUTURES, NULL);
}

static void (*real_condition_wait)(void *condition, void *lock);
static __thread bool took_future __attribute__((tls_model("initial-exec")));

/* Future.wait is inlined into PyTorch's Python bindings, and all that shows of it is this call. */
static void wait_for_condition(void *condition, void *lock) {
    struct gv_thread *thread = took_future ? begin_wait(GLOO_FUTURES, NULL) : NULL;
    real_condition_wait(condition, lock);
    if (thread) gv_returned(thread);
    end_wait(thread, GLOO_FINISHED_FUTURES, NULL);
}

static void watch_futures(void) {
#define CONDITION_WAIT "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"
    static const struct gv_redirection redirection = {CONDITION_WAIT, wait_for_condition, (void **)&real_condition_wait};
    static _Atomic bool done;
    if (atomic_exchange(&done, true)) return;
    real_condition_wait = TORCH_FUNCTION(__typeof__(real_condition_wait), CONDITION_WAIT);
    gv_redirect(NULL, "/libtorch_python", &redirection, 1);
}

#define GET_FUTURE GLOO_METHOD("9AsyncWork9getFutureEv")
TORCH_WRAPPER(void *, gloo_get_future, GET_FUTURE, (void *future, void *handle)) {
    if (gv_tracing()) {
        took_future = true;
        gloo_work_has_future(handle);
        watch_futures();
    }
    return TORCH_FUNCTION(__typeof__(&gloo_get_future), GET_FUTURE)(future, handle);
}

/* On a worker thread, before it wakes those who wait. */
#define FINISH GLOO_METHOD("9AsyncWork14finishWorkGlooEv")
TORCH_WRAPPER(void, gloo_finish, FINISH, (void *handle)) {
    if (gv_tracing()) gloo_work_finished(handle);
    TORCH_FUNCTION(__typeof__(&gloo_finish), FINISH)(handle);
}

#endif
