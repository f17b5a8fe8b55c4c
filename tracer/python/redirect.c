#include "python/redirect.h"

#include <dlfcn.h>
#include <string.h>

#include "core/loaded.h"

#if defined __x86_64__
#define IS_CALL_SLOT(type) ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT)
#elif defined __aarch64__
#define IS_CALL_SLOT(type) ((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT)
#else
#define IS_CALL_SLOT(type) false
#endif

struct request {
    const void *address;
    const char *path_part;
    const struct gv_redirection *redirections;
    size_t count;
    bool found;
};

static bool store(const struct gv_loaded *file, void **slot, void *function) {
    if (*slot == function) return true;
    if (!gv_set_writable(file, slot, sizeof *slot, true)) return false;
    __atomic_store_n(slot, function, __ATOMIC_RELEASE);
    gv_set_writable(file, slot, sizeof *slot, false);
    return true;
}

static void redirect_table(const struct gv_loaded *file, struct request *request, const ElfW(Rela) *relocations, size_t count) {
    for (const ElfW(Rela) *relocation = relocations; relocation && count--; relocation++) {
        if (!IS_CALL_SLOT(ELF64_R_TYPE(relocation->r_info))) continue;
        const char *name = file->names + file->symbols[ELF64_R_SYM(relocation->r_info)].st_name;
        for (const struct gv_redirection *each = request->redirections; each < request->redirections + request->count; each++) {
            /* A program that takes a function's address may stand for that function, and jump through this very slot. */
            if (strcmp(name, each->name) || !*each->real || gv_segment_at(file, PT_LOAD, *each->real)) continue;
            request->found |= store(file, (void **)(file->bias + relocation->r_offset), each->wrapper);
        }
    }
}

static int visit(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    struct request *request = argument;
    struct gv_loaded file = gv_read_loaded(info);
    if ((request->address && gv_segment_at(&file, PT_LOAD, request->address)) ||
        (request->path_part && strstr(info->dlpi_name, request->path_part))) {
        redirect_table(&file, request, file.calls, file.call_count);
        redirect_table(&file, request, file.relocations, file.relocation_count);
    }
    return 0;
}

bool gv_redirect(const void *address, const char *path_part, const struct gv_redirection *redirections, size_t count) {
    GV_PROTECT_CALLER;
    for (const struct gv_redirection *each = redirections; each < redirections + count; each++)
        if (!*each->real && !(*each->real = dlsym(RTLD_DEFAULT, each->name))) dlerror(); /* not the program's error */
    struct request request = {address, path_part, redirections, count, false};
    dl_iterate_phdr(visit, &request);
    return request.found;
}

static int count_loads(struct dl_phdr_info *file, size_t size, void *count) {
    (void)size;
    *(uint64_t *)count = file->dlpi_adds;
    return 1;
}

uint64_t gv_files_loaded(void) {
    uint64_t count = 0;
    dl_iterate_phdr(count_loads, &count);
    return count;
}
