#include "gloo/wrapper.h"

#include <unwind.h>

#ifdef __x86_64__

typedef void *(*any_function)(void *, void *, void *, void *, void *, void *, void *);

GV_INLINE void *call(any_function function, void *const *words) {
    return function(words[0], words[1], words[2], words[3], words[4], words[5], words[6]);
}

/* The unwinder tells a frame's personality routine when an exception passes. This one needs no C++ runtime, which a
 * cleanup handler would bring into every traced program. */
__attribute__((used)) _Unwind_Reason_Code gloo_note_exception(int version, _Unwind_Action actions) {
    (void)version;
    if (actions & _UA_CLEANUP_PHASE && gv_self && gv_self->inside) gv_self->thrown = gv_ticks();
    return _URC_CONTINUE_UNWIND;
}

__attribute__((noinline)) static void *call_watched(struct gv_thread *thread, any_function function, void *const *words) {
    __asm__(".cfi_personality 0x1b, gloo_note_exception"); /* 0x1b: as a 32-bit distance */
    void *result = call(function, words);
    gv_returned(thread);
    return result;
}

void *gloo_call(struct gv_thread *thread, void *function, struct gloo_arguments arguments) {
    return thread ? call_watched(thread, function, arguments.words) : call(function, arguments.words);
}

#endif
