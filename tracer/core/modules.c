#include "core/modules.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/definitions.h"
#include "core/fork.h"

static const char *const runtimes[] = {
    "libmpi.", "libmpi_", "libmpi-", "libmpich", "libmpifort", "libmpicxx", "libfmpich", "libopen-pal", "libopen-rte",
    "mca_", "libcuda.", "libcudart", "libcupti", "libnccl", "libnvToolsExt", "libamdhip", "libhsa-runtime", "librccl",
    "libroctracer", "libroctx", "librocprofiler",
};
static const char *const interpreters[] = {"python", "libpython", "libpypy", "_cffi_backend", "_ctypes.", "libffi.", "libffi-"};

static struct gv_module *modules;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* never held while waiting for the loader's */
GV_HELD_AT_FORK(lock);

static bool starts_with_any(const char *name, const char *const *prefixes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!strncmp(name, prefixes[i], strlen(prefixes[i]))) return true;
    return false;
}

static enum gv_module_role role_of(const char *path) {
    const char *name = basename(path);
    /* Only Python calls mpi4py, so there is no need to unwind through it. */
    if (strstr(path, "/mpi4py/MPI.") || starts_with_any(name, interpreters, GV_LENGTH(interpreters)))
        return GV_MODULE_INTERPRETER;
    return starts_with_any(name, runtimes, GV_LENGTH(runtimes)) ? GV_MODULE_RUNTIME : GV_MODULE_PROGRAM;
}

static bool contains(const struct dl_phdr_info *file, uintptr_t address) {
    for (int i = 0; i < file->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &file->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && address - file->dlpi_addr - segment->p_vaddr < segment->p_memsz) return true;
    }
    return false;
}

static void read_build_id(const struct dl_phdr_info *file, struct gv_module *module) {
    for (int i = 0; i < file->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &file->dlpi_phdr[i];
        uintptr_t start = file->dlpi_addr + segment->p_vaddr, pad = segment->p_align == 8 ? 7 : 3;
        if (segment->p_type != PT_NOTE || !contains(file, start)) continue;
        for (size_t offset = 0; offset + sizeof(ElfW(Nhdr)) <= segment->p_memsz;) {
            const ElfW(Nhdr) *note = (const void *)(start + offset);
            size_t body = (offset + sizeof *note + note->n_namesz + pad) & ~pad;
            if (body + note->n_descsz > segment->p_memsz) break;
            if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && !memcmp(note + 1, "GNU", 4))
                for (size_t byte = 0; byte < note->n_descsz && 2 * byte + 2 < sizeof module->build_id; byte++)
                    snprintf(module->build_id + 2 * byte, 3, "%02x", ((const uint8_t *)start)[body + byte]);
            offset = (body + note->n_descsz + pad) & ~pad;
        }
    }
}

/* ThreadSanitizer cannot see the loader's lock. It excuses reading a module's name, but not the zero that ends it, so no
 * function of libc's may look for that. */
__attribute__((no_sanitize("thread"))) static size_t name_length(const struct dl_phdr_info *file) {
    size_t length = 0;
    while (((const volatile char *)file->dlpi_name)[length]) length++;
    return length;
}

static bool has_name(const struct gv_module *module, const struct dl_phdr_info *file) {
    size_t length = name_length(file);
    return strlen(module->loaded_name) == length && !memcmp(module->loaded_name, file->dlpi_name, length);
}

static struct gv_module *add_module(const struct dl_phdr_info *file) {
    struct gv_module *module = calloc(1, sizeof *module);
    if (!module || !(module->loaded_name = strndup(file->dlpi_name, name_length(file)))) {
        free(module);
        return NULL;
    }
    module->path = realpath(*module->loaded_name ? module->loaded_name : "/proc/self/exe", NULL);
    if (!module->path) module->path = module->loaded_name;
    module->bias = file->dlpi_addr;
    module->role = contains(file, (uintptr_t)&modules) ? GV_MODULE_RUNTIME : role_of(module->path);
    read_build_id(file, module);
    module->next = modules;
    return modules = module;
}

struct search {
    uintptr_t address;
    struct gv_module *found;
};

static int visit(struct dl_phdr_info *file, size_t size, void *data) {
    (void)size;
    struct search *search = data;
    if (!contains(file, search->address)) return 0;
    pthread_mutex_lock(&lock);
    struct gv_module *module = modules;
    while (module && (module->bias != file->dlpi_addr || !has_name(module, file))) module = module->next;
    search->found = module ? module : add_module(file);
    pthread_mutex_unlock(&lock);
    return 1;
}

struct gv_module *gv_module_at(const void *address) {
    struct search search = {(uintptr_t)address, NULL};
    dl_iterate_phdr(visit, &search);
    return search.found;
}

uint32_t gv_module_id(struct gv_module *module) {
    static uint32_t count;
    if (module->id) return module->id;
    pthread_mutex_lock(&lock);
    if (!module->id) {
        struct gv_text line = {0};
        gv_text_printf(&line, "{\"type\":\"module\",\"id\":%u", ++count);
        gv_text_path(&line, "path", module->path);
        gv_text_field(&line, "build_id", module->build_id);
        gv_define(&line);
        module->id = count;
    }
    pthread_mutex_unlock(&lock);
    return module->id;
}
