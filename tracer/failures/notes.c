#include "failures/notes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unwind.h>

#include "core/clock.h"
#include "core/definitions.h"
#include "core/descriptor.h"
#include "core/fork.h"
#include "core/nodes.h"
#include "core/state.h"
#include "failures/hooks.h"
#include "python/exception.h"

#define MAX_UNWOUND_FRAMES 256

enum { CUDA_OUT_OF_MEMORY = 2 };
/* After these errors, a CUDA context cannot be used any more. Programs provoke and survive all the others. */
static const int fatal_cuda_errors[] = {214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810};

static struct gv_failure notes[GV_FAILURE_KINDS];
static _Atomic int64_t gpu_full_ns; /* when an allocation on the GPU last failed */

GV_AFTER_FORK {
    memset(notes, 0, sizeof notes);
    gpu_full_ns = 0;
}

struct gv_failure *gv_begin_note(enum gv_failure_kind kind, int code) {
    struct gv_failure *failure = &notes[kind];
    if (!gv_recording_here() || !atomic_compare_exchange_strong(&failure->state, &(unsigned){GV_NOTE_FREE}, GV_NOTE_BEGUN)) return NULL;
    failure->code = code;
    failure->time_ns = gv_clock_ns(CLOCK_MONOTONIC);
    return failure;
}

struct unwinding {
    struct gv_failure *failure;
    int steps;
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
    struct unwinding *unwinding = argument;
    struct gv_failure *failure = unwinding->failure;
    int interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
    /* What lies inside an interrupted frame only handles the signal. Readers expect return addresses, hence the 1. */
    if (interrupted) failure->depth = 0;
    if (failure->depth < GV_FAILURE_FRAMES) failure->frames[failure->depth++] = (void *)(address + interrupted);
    return ++unwinding->steps < MAX_UNWOUND_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* This unwinder is linked into the tracer. Loading one now could wait for ever for a lock that the crash has left held. */
void gv_add_stack(struct gv_failure *failure) {
    failure->python_state = gv_python_state();
    _Unwind_Backtrace(add_frame, &(struct unwinding){failure, 0});
}

void gv_end_note(struct gv_failure *failure) { failure->state = GV_NOTE_READY; }

static bool note(enum gv_failure_kind kind, int code) {
    GV_PROTECT_CALLER;
    struct gv_failure *failure = gv_begin_note(kind, code);
    if (!failure) return false;
    gv_add_stack(failure);
    if (kind == GV_FAILURE_GPU) failure->python_state = NULL; /* the thread goes on before the writer can look */
    gv_end_note(failure);
    return true;
}

void gv_note_exit(int status) {
    if (status & 0xff) note(GV_FAILURE_EXIT, status & 0xff);
}

bool gv_note_abort(int code) { return note(GV_FAILURE_ABORT, code); }

void gv_note_cuda_error(int code) {
    if (code == CUDA_OUT_OF_MEMORY) gpu_full_ns = gv_clock_ns(CLOCK_MONOTONIC);
    for (size_t i = 0; i < GV_LENGTH(fatal_cuda_errors); i++)
        if (code == fatal_cuda_errors[i]) note(GV_FAILURE_GPU, code);
}

static void describe_sender(struct gv_text *line, pid_t sender) {
    char path[64], name[64];
    snprintf(path, sizeof path, "/proc/%d/comm", sender);
    gv_read_file(path, name, sizeof name);
    name[strcspn(name, "\n")] = 0;
    gv_text_printf(line, ",\"sender\":%d", sender);
    gv_text_field(line, "name", name);
}

void gv_define_failures(void) {
    static const char *const kinds[GV_FAILURE_KINDS] = {"signal", "exit", "abort", "gpu"};
    for (int kind = 0; kind < GV_FAILURE_KINDS; kind++) {
        struct gv_failure *failure = &notes[kind];
        if (failure->state != GV_NOTE_READY) continue;
        failure->state = GV_NOTE_DEFINED;
        if (kind == GV_FAILURE_EXIT) gv_define_handled_exception();
        struct gv_text line = {0};
        gv_text_printf(&line, "{\"type\":\"failure\",\"kind\":\"%s\",\"code\":%d,\"time_ns\":%" PRId64, kinds[kind], failure->code,
                       failure->time_ns);
        if (gpu_full_ns) gv_text_printf(&line, ",\"gpu_full_ns\":%" PRId64, gpu_full_ns);
        if (failure->sender > 0) describe_sender(&line, failure->sender);
        gv_describe_frames(&line, failure->frames, failure->depth);
        gv_python_describe_stack(&line, failure->python_state);
        gv_define(&line);
    }
}
