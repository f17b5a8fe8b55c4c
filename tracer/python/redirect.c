#include "python/redirect.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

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

static const ElfW(Phdr) *segment_with(const struct dl_phdr_info *file, uint32_t type, const void *address) {
    for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum; segment++)
        if (segment->p_type == type && (!address || (uintptr_t)address - file->dlpi_addr - segment->p_vaddr < segment->p_memsz))
            return segment;
    return NULL;
}

static uintptr_t dynamic_value(const struct dl_phdr_info *file, int64_t tag) {
    const ElfW(Phdr) *segment = segment_with(file, PT_DYNAMIC, NULL);
    for (const ElfW(Dyn) *entry = segment ? (void *)(file->dlpi_addr + segment->p_vaddr) : NULL; entry && entry->d_tag; entry++)
        if (entry->d_tag == tag) return entry->d_un.d_val;
    return 0;
}

static const void *dynamic_table(const struct dl_phdr_info *file, int64_t tag) {
    uintptr_t value = dynamic_value(file, tag); /* the loader has added the file's address to most of these */
    return (void *)(value && value < file->dlpi_addr ? value + file->dlpi_addr : value);
}

static bool store(const struct dl_phdr_info *file, void **slot, void *function) {
    if (*slot == function) return true;
    uintptr_t page_bytes = sysconf(_SC_PAGESIZE);
    char *page = (char *)((uintptr_t)slot & -page_bytes);
    /* The loader makes whole pages of this segment read-only, but not the part of a page at its end. */
    bool sealed = segment_with(file, PT_GNU_RELRO, slot) && segment_with(file, PT_GNU_RELRO, page + page_bytes - 1);
    if (sealed && mprotect(page, page_bytes, PROT_READ | PROT_WRITE)) return false;
    __atomic_store_n(slot, function, __ATOMIC_RELEASE);
    if (sealed) mprotect(page, page_bytes, PROT_READ);
    return true;
}

static void redirect_table(const struct dl_phdr_info *file, struct request *request, int64_t table_tag, int64_t bytes_tag) {
    const ElfW(Rela) *relocations = dynamic_table(file, table_tag);
    const ElfW(Sym) *symbols = dynamic_table(file, DT_SYMTAB);
    const char *names = dynamic_table(file, DT_STRTAB);
    size_t count = relocations && symbols && names ? dynamic_value(file, bytes_tag) / sizeof *relocations : 0;
    for (const ElfW(Rela) *relocation = relocations; count--; relocation++) {
        if (!IS_CALL_SLOT(ELF64_R_TYPE(relocation->r_info))) continue;
        const char *name = names + symbols[ELF64_R_SYM(relocation->r_info)].st_name;
        for (const struct gv_redirection *each = request->redirections; each < request->redirections + request->count; each++) {
            /* A program that takes a function's address may stand for that function, and jump through this very slot. */
            if (strcmp(name, each->name) || !*each->real || segment_with(file, PT_LOAD, *each->real)) continue;
            request->found |= store(file, (void **)(file->dlpi_addr + relocation->r_offset), each->wrapper);
        }
    }
}

static int visit(struct dl_phdr_info *file, size_t size, void *argument) {
    (void)size;
    struct request *request = argument;
    if ((request->address && segment_with(file, PT_LOAD, request->address)) ||
        (request->path_part && strstr(file->dlpi_name, request->path_part))) {
        redirect_table(file, request, DT_JMPREL, DT_PLTRELSZ);
        redirect_table(file, request, DT_RELA, DT_RELASZ);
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
