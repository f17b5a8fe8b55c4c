/* glibc's stdio makes its system calls out of any preloaded library's reach. But it makes all of them through a table of
 * functions, so three entries there cover every function from printf to getc, and a call that only touches the
 * stream's buffer costs nothing. */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "files/hooks.h"
#include "files/timing.h"
#include "files/waits.h"

#define TABLE_ENTRIES 21 /* the same since glibc 2.1 */

static ssize_t (*_Atomic real_read)(FILE *, void *, ssize_t);
static ssize_t (*_Atomic real_write)(FILE *, const void *, ssize_t);
static int (*_Atomic real_close)(FILE *);

static ssize_t stream_read(FILE *stream, void *data, ssize_t size) {
    if (!gv_times_files()) return real_read(stream, data, size);
    int64_t start = gv_begin_transfer(stream->_fileno), result = real_read(stream, data, size);
    gv_end_transfer(start, GV_ACTIVITY_FILE_READ, stream->_fileno, result);
    return result;
}

static ssize_t stream_write(FILE *stream, const void *data, ssize_t size) {
    if (!gv_times_files()) return real_write(stream, data, size);
    int64_t start = gv_begin_transfer(stream->_fileno), result = real_write(stream, data, size);
    gv_end_transfer(start, GV_ACTIVITY_FILE_WRITE, stream->_fileno, result);
    return result;
}

static int stream_close(FILE *stream) {
    char name[GV_MAX_FILE_NAME_BYTES];
    if (!gv_times_files() || !gv_name_before_close(stream->_fileno, name)) return real_close(stream);
    int64_t start = gv_ticks();
    int result = real_close(stream);
    gv_note_file_call(GV_ACTIVITY_FILE_CLOSE, start, -1, name);
    return result;
}

/* 1 if the loader has made the address's page read-only, and 2 if it is writable. */
static int find_protection(struct dl_phdr_info *object, size_t size, void *address) {
    (void)size;
    uintptr_t offset = (uintptr_t)address - object->dlpi_addr, page = ~(uintptr_t)(sysconf(_SC_PAGESIZE) - 1);
    int found = 0;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        uintptr_t end = part->p_vaddr + part->p_memsz;
        if (part->p_type == PT_GNU_RELRO && offset >= (part->p_vaddr & page) && offset < (end & page)) return 1;
        if (part->p_type == PT_LOAD && part->p_flags & PF_W && offset >= part->p_vaddr && offset < end) found = 2;
    }
    return found;
}

/* An entry is replaced only where it holds the very function that glibc exports under that name. */
static bool replace(void **table, void *real, void *ours) {
    void **entry = table;
    while (entry < table + TABLE_ENTRIES && *entry != real && *entry != ours) entry++;
    if (entry == table + TABLE_ENTRIES) return false;
    if (*entry == ours) return true; /* in a forked child */
    size_t page_bytes = sysconf(_SC_PAGESIZE);
    void *page = (void *)((uintptr_t)entry & ~(page_bytes - 1));
    int protection = dl_iterate_phdr(find_protection, entry);
    if (!protection || (protection == 1 && mprotect(page, page_bytes, PROT_READ | PROT_WRITE))) return false;
    __atomic_store_n(entry, ours, __ATOMIC_RELEASE);
    if (protection == 1) mprotect(page, page_bytes, PROT_READ);
    return true;
}

static void **tables[2];

/* At load, since a look-up waits for any thread that is loading a library. */
__attribute__((constructor)) static void find_tables(void) {
    GV_PROTECT_CALLER;
    real_read = dlsym(RTLD_NEXT, "_IO_file_read");
    real_write = dlsym(RTLD_NEXT, "_IO_file_write");
    real_close = dlsym(RTLD_NEXT, "_IO_file_close");
    tables[0] = dlsym(RTLD_NEXT, "_IO_file_jumps");
    tables[1] = dlsym(RTLD_NEXT, "_IO_wfile_jumps");
    dlerror();
}

static bool hook_streams(void) {
    bool all = real_read && real_write && real_close;
    for (size_t i = 0; all && i < GV_LENGTH(tables); i++)
        all = tables[i] && replace(tables[i], real_read, stream_read) && replace(tables[i], real_write, stream_write) &&
              replace(tables[i], real_close, stream_close);
    return all;
}

bool gv_watch_files(void) {
    if (access("/proc/thread-self/fd", F_OK)) return false;
    gv_start_file_timing();
    return hook_streams();
}

bool gv_any_thread_in_file(void) {
    char name[GV_MAX_FILE_NAME_BYTES];
    struct gv_thread *thread;
    for (size_t i = 0; (thread = gv_thread_at(i)); i++)
        if (thread->attached && gv_name_descriptor_of(thread->tid, GV_LOAD(thread->open_file, relaxed) - 1, name) && !gv_is_channel(name))
            return true;
    return false;
}
