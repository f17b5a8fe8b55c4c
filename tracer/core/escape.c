/* Calls that never return to their wrapper, because an error handler left them by an exception or longjmp.
 * Nothing tells us when that happens, so the thread's next call looks whether the old one is still on the stack. */
#include "core/calls.h"

struct stack {
    pthread_t owner;
    void *lowest;
    size_t bytes;
};

static void ask_for_stack(void *state) {
    struct stack *stack = state;
    pthread_attr_t attributes;
    if (pthread_getattr_np(stack->owner, &attributes)) return;
    pthread_attr_getstack(&attributes, &stack->lowest, &stack->bytes);
    pthread_attr_destroy(&attributes);
}

void gv_find_stack(struct gv_thread *thread) {
    struct stack stack = {.owner = pthread_self()};
    /* For the main thread, glibc opens /proc/self/maps. */
    if (thread->tid == gv_process.recording_pid) gv_run_aside(ask_for_stack, &stack);
    else ask_for_stack(&stack);
    thread->stack_low = (uintptr_t)stack.lowest;
    thread->stack_bytes = stack.bytes;
}

/* Signal handlers and user-level threads may run on other stacks, whose addresses prove nothing. */
static bool on_own_stack(const struct gv_thread *thread, const void *frame) {
    return (uintptr_t)frame - thread->stack_low < thread->stack_bytes;
}

__attribute__((no_sanitize_address)) static bool was_left(const struct gv_thread *thread, const void *frame) {
    if (!thread->frame || !on_own_stack(thread, thread->frame) || !on_own_stack(thread, frame)) return false;
    if ((uintptr_t)frame >= (uintptr_t)thread->frame) return true;
#ifdef __x86_64__
    /* Deeper on the stack, but not inside the old call if something else has taken its return address's place. */
    return thread->frame[1] != thread->frame_return;
#else
    return false;
#endif
}

bool gv_still_inside(struct gv_thread *thread, const void *frame) {
    if (thread->thrown) {
        thread->exit = thread->thrown, thread->thrown = 0;
        gv_leave(thread);
        return false;
    }
    if (!was_left(thread, frame ? frame : __builtin_frame_address(0))) return true;
    thread->frame = NULL;
    gv_warn("a call was left by an exception or longjmp. When is not known, so its time counts as computation.");
    thread->exit = thread->enter;
    gv_leave(thread);
    return false;
}
