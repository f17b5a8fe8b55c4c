#include "python/remote.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define PAGE_BYTES 4096
#define RUNTIME_WORDS 512       /* the list of interpreters lies within these */
#define INTERPRETER_WORDS 2048  /* and an interpreter's list of threads within these */
#define THREAD_DESCRIPTOR_INTS 256
#define MAX_STEPS (4 * PY_MAX_FRAMES) /* a list that changes while it is read may seem to be a circle */

/* Offsets that differ even between patch releases, and so are measured in this process. */
static struct {
    bool known;
    size_t main_interpreter, first_thread, tid;
} offsets;

static bool measure_offsets(void) {
    if (offsets.known || !py.Py_IsInitialized()) return offsets.known;
    static uintptr_t words[INTERPRETER_WORDS];
    /* This function returns one field. Given an interpreter whose every word holds its own offset, it tells which. */
    for (size_t i = 0; i < INTERPRETER_WORDS; i++) words[i] = i * sizeof *words;
    offsets.first_thread = (size_t)py.PyInterpreterState_ThreadHead(words);

    /* The runtime points at the newest interpreter and then at the main one, which usually are the same. */
    uintptr_t interpreter = (uintptr_t)py.PyInterpreterState_Main();
    size_t word = 0;
    if (!interpreter || !py_copy(0, words, py.runtime, RUNTIME_WORDS * sizeof *words)) return false;
    while (word < RUNTIME_WORDS && words[word] != interpreter) word++;
    offsets.main_interpreter = (word + (words[word + 1] == interpreter)) * sizeof *words;

    /* A pthread_t is the address of the C library's descriptor of a thread, which holds the kernel's id. */
    int descriptor[THREAD_DESCRIPTOR_INTS], own_tid = syscall(SYS_gettid);
    size_t index = 0;
    if (!py_copy(0, descriptor, (const char *)pthread_self(), sizeof descriptor)) return false;
    while (index < THREAD_DESCRIPTOR_INTS && descriptor[index] != own_tid) index++;
    offsets.tid = index * sizeof *descriptor;
    return offsets.known = word < RUNTIME_WORDS && index < THREAD_DESCRIPTOR_INTS;
}

static const char *pointer_at(int pid, const char *object, size_t offset) {
    const char *pointer;
    return object && py_copy(pid, &pointer, (const char *)((uintptr_t)object + offset), sizeof pointer) ? pointer : NULL;
}

/* Where the process has the first mapping of the file that holds `address`, or else of the file `*inode`. */
static uintptr_t find_mapping(int pid, uintptr_t address, unsigned long *inode) {
    char path[64], line[PATH_MAX + 128];
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = fopen(path, "re");
    unsigned long start, end, offset, file, first = 0;
    bool found = false;
    while (maps && !found && fgets(line, sizeof line, maps)) {
        if (sscanf(line, "%lx-%lx %*s %lx %*s %lu", &start, &end, &offset, &file) != 4 || !file) continue;
        if (!offset) first = start;
        if ((found = address ? address - start < end - start : file == *inode)) *inode = file;
    }
    if (maps) fclose(maps);
    return found ? first : 0;
}

static bool holds_code_type(const struct py_process *process) {
    enum { TYPE_NAME = 24 };
    const char *own_name = pointer_at(0, py.code_type, TYPE_NAME);
    return own_name && pointer_at(process->pid, (const char *)py.code_type + process->shift, TYPE_NAME) == own_name + process->shift;
}

bool py_find_process(int pid, struct py_process *process) {
    static uintptr_t own_base;
    static unsigned long inode;
    char path[64];
    struct stat own, other;
    *process = (struct py_process){pid, 0};
    if (holds_code_type(process)) return true; /* it was forked */
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    if (stat(path, &other) || stat("/proc/self/exe", &own) || own.st_dev != other.st_dev || own.st_ino != other.st_ino) return false;
    if (!own_base) own_base = find_mapping(getpid(), (uintptr_t)py.code_type, &inode);
    uintptr_t base = own_base ? find_mapping(pid, 0, &inode) : 0;
    process->shift = base - own_base;
    return base && holds_code_type(process);
}

int py_list_threads(const struct py_process *process, struct py_thread *threads, int most) {
    if (!measure_offsets()) return 0;
    _Alignas(8) char state[PY_MAX_HEADER_BYTES];
    int pid = process->pid, count = 0;
    const char *next = pointer_at(pid, pointer_at(pid, py.runtime + process->shift, offsets.main_interpreter), offsets.first_thread);
    for (int step = 0; step < most && next && py_copy(pid, state, next, py.layout->state_ident + sizeof(uintptr_t)); step++) {
        struct py_thread *thread = &threads[count];
        *thread = (struct py_thread){next, PY_AT(uintptr_t, state, py.layout->state_ident), 0};
        count += thread->ident && py_copy(pid, &thread->tid, (const char *)(thread->ident + offsets.tid), sizeof thread->tid);
        next = PY_AT(char *, state, PY_STATE_NEXT);
    }
    return count;
}

/* From 3.11, most frames lie one after another, so a page is copied at once. A copy costs far more than its bytes do. */
struct page {
    uintptr_t address;
    _Alignas(8) char bytes[PAGE_BYTES];
};

static bool copy_frame(int pid, struct page *page, const char *frame, char *to) {
    size_t bytes = py_frame_bytes(), offset = (uintptr_t)frame % PAGE_BYTES;
    if (!py.layout->code_units || offset + bytes > PAGE_BYTES) return py_copy(pid, to, frame, bytes);
    uintptr_t address = (uintptr_t)frame - offset;
    if (!address || (page->address != address && !py_copy(pid, page->bytes, (const char *)address, PAGE_BYTES))) return false;
    page->address = address;
    memcpy(to, page->bytes + offset, bytes);
    return true;
}

/* The allocator keeps a pointer or 0 where a freed object had its count of references. */
static bool is_live_code(const struct py_process *process, const char *code) {
    uint64_t references = PY_AT(uint64_t, code, 0);
    return (uint32_t)references && !(uint16_t)(references >> 32) &&
           PY_AT(uintptr_t, code, PY_OBJECT_TYPE) == (uintptr_t)py.code_type + process->shift;
}

static int try_stack(const struct py_process *process, const struct py_thread *thread, struct py_frame frames[PY_MAX_FRAMES]) {
    static _Alignas(8) char raw[PY_MAX_FRAMES][PY_MAX_FRAME_BYTES], codes[PY_MAX_FRAMES * PY_MAX_HEADER_BYTES];
    static struct iovec remote[PY_MAX_FRAMES];
    static struct page page;
    const struct py_layout *at = py.layout;
    int pid = process->pid, count = 0, steps = 0;
    if (!py_copy(pid, codes, thread->state, at->state_ident + sizeof(uintptr_t))) return -1;
    if (PY_AT(uintptr_t, codes, at->state_ident) != thread->ident) return -1;
    const char *next = PY_AT(char *, codes, at->state_frame);
    if (at->minor == 11 || at->minor == 12) next = pointer_at(pid, next, at->cframe_frame);
    for (page.address = 0; next && count < PY_MAX_FRAMES; count += !py_is_foreign_frame(raw[count])) {
        if (steps++ == MAX_STEPS || !copy_frame(pid, &page, next, raw[count])) return -1;
        remote[count] = (struct iovec){(void *)py_code_of(raw[count]), py_code_bytes()};
        next = PY_AT(char *, raw[count], at->frame_back);
    }
    struct iovec local = {codes, count * py_code_bytes()};
    if (count && process_vm_readv(pid, &local, 1, remote, count, 0) != (ssize_t)local.iov_len) return -1;
    for (int i = 0; i < count; i++) {
        const char *code = codes + i * py_code_bytes();
        if (!is_live_code(process, code)) return -1;
        frames[i] = py_frame_of(raw[i], code);
        if (at->code_qualified_name) frames[i].name = PY_AT(char *, code, at->code_qualified_name);
        if (frames[i].unit < -1 || (at->code_units && frames[i].unit > PY_AT(ssize_t, code, PY_OBJECT_LENGTH))) return -1;
    }
    return count;
}

int py_read_stack(const struct py_process *process, const struct py_thread *thread, struct py_frame frames[PY_MAX_FRAMES]) {
    int count = try_stack(process, thread, frames);
    return count < 0 ? try_stack(process, thread, frames) : count;
}

bool py_read_place(const struct py_process *process, const struct py_frame *frame, struct py_place *place) {
    _Alignas(8) char code[PY_MAX_HEADER_BYTES];
    *place = py_place_of(&(struct py_walk){.pid = process->pid}, frame);
    return py_copy(process->pid, code, frame->address, py_code_bytes()) && is_live_code(process, code) &&
           py_code_identity(frame->address, code) == frame->code;
}
