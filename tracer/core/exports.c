/* A program that probes for a function, by a weak reference or with dlsym, must not find our wrapper where it would
 * have found nothing, or it would skip its own fallback. So an export is struck from our symbol table for as long as no
 * other loaded object defines its name. The loader passes over a symbol without a value. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/loaded.h"
#include "core/record.h"
#include "core/settings.h"

#define MAX_EXPORTS 4096
#define HOOK "__gmon_start__"

/* Names that are ours alone, and names whose wrappers have nothing to do without --accl. */
static const char *const own_prefixes[] = {"gvarp_", "InitializeInjection", "__asan_default_options", HOOK, NULL};
static const char *const gpu_prefixes[] = {"nccl", "cupti", "hsa_", "roctx", "rocprofiler_", "InitializeInjection", NULL};

static struct export {
    ElfW(Sym) *symbol;
    ElfW(Addr) value;
    uint32_t hash;
    bool unwanted, defined;
} exports[MAX_EXPORTS];
static size_t export_count;
static struct gv_loaded self;

static bool has_prefix(const char *name, const char *const *prefixes) {
    while (*prefixes && strncmp(name, *prefixes, strlen(*prefixes))) prefixes++;
    return *prefixes;
}

static const char *name_of(const ElfW(Sym) *symbol) { return self.names + symbol->st_name; }

static bool unlock_symbols(bool writable) {
    return gv_set_writable(&self, self.symbols, gv_count_symbols(&self) * sizeof *self.symbols, writable);
}

static int list_exports(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    struct gv_loaded object = gv_read_loaded(info);
    if (!gv_segment_at(&object, PT_LOAD, exports)) return 0;
    self = object;
    if (!unlock_symbols(true)) return 1;
    bool accl = getenv(GV_ENV_ACCL);
    for (ElfW(Sym) *symbol = self.symbols, *end = symbol + gv_count_symbols(&self); symbol < end; symbol++) {
        if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) continue;
        const char *name = name_of(symbol);
        bool unwanted = !accl && has_prefix(name, gpu_prefixes);
        if (!strcmp(name, HOOK)) symbol->st_info = ELF64_ST_INFO(STB_GLOBAL, STT_GNU_IFUNC);
        if ((unwanted || !has_prefix(name, own_prefixes)) && export_count < MAX_EXPORTS)
            exports[export_count++] = (struct export){symbol, symbol->st_value, gv_gnu_hash(name), unwanted, false};
    }
    unlock_symbols(false);
    return 1;
}

/* The loader appends new objects to its list, so unless one was unloaded, only those at its end need a look. */
static struct {
    size_t objects;
    unsigned long long loads, unloads;
} searched;

static int find_definitions(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    size_t index = (*(size_t *)argument)++;
    if (!index) {
        if (info->dlpi_adds == searched.loads) return 1;
        if (info->dlpi_subs != searched.unloads) searched.objects = 0;
        for (size_t i = 0; !searched.objects && i < export_count; i++) exports[i].defined = false;
        searched.loads = info->dlpi_adds, searched.unloads = info->dlpi_subs;
    }
    if (index < searched.objects) return 0;
    searched.objects++;
    struct gv_loaded object = gv_read_loaded(info);
    for (struct export *export = exports; object.symbols != self.symbols && export < exports + export_count; export++)
        export->defined = export->defined || gv_defines(&object, name_of(export->symbol), export->hash);
    return 0;
}

static void update_symbols(void) {
    bool unlocked = false;
    for (const struct export *export = exports; export < exports + export_count; export++) {
        ElfW(Addr) value = export->defined && !export->unwanted ? export->value : 0;
        if (export->symbol->st_value == value) continue;
        if (!unlocked && !(unlocked = unlock_symbols(true))) return;
        __atomic_store_n(&export->symbol->st_value, value, __ATOMIC_RELAXED);
    }
    if (unlocked) unlock_symbols(false);
}

/* The objects that were loaded with the program had their weak references bound before we could run. */
static int clear_weak_references(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    struct gv_loaded object = gv_read_loaded(info);
    for (size_t i = 0; object.symbols && object.relocations && i < object.relocation_count; i++) {
        const ElfW(Sym) *symbol = &object.symbols[ELF64_R_SYM(object.relocations[i].r_info)];
        if (ELF64_ST_BIND(symbol->st_info) != STB_WEAK || symbol->st_shndx != SHN_UNDEF) continue;
        uintptr_t *place = (void *)(object.bias + object.relocations[i].r_offset);
        if ((uintptr_t)place % sizeof *place || !gv_segment_at(&self, PT_LOAD, (void *)*place)) continue;
        for (const struct export *export = exports; export < exports + export_count; export++) {
            if (export->defined || strcmp(name_of(export->symbol), object.names + symbol->st_name)) continue;
            if (!gv_set_writable(&object, place, sizeof *place, true)) break;
            *place = 0;
            gv_set_writable(&object, place, sizeof *place, false);
        }
    }
    return 0;
}

/* Runs only before main, or under the loader's lock. */
__attribute__((constructor(101))) static void refresh(void) {
    if (!environ && !self.symbols) return; /* libc has not started yet */
    int error = errno;
    bool first = !self.symbols;
    if (first) dl_iterate_phdr(list_exports, NULL);
    if (!dl_iterate_phdr(find_definitions, &(size_t){0})) update_symbols();
    if (first) dl_iterate_phdr(clear_weak_references, NULL);
    errno = error;
}

/* The start-up code of every shared library calls this hook of gprof's if it exists, which lets us in before the
 * constructors of the program's libraries. It then becomes an indirect function that resolves to itself. The loader
 * calls that as it relocates each library of a later dlopen, and so before it binds the calls to that library. */
GV_EXPORT void *__gmon_start__(void);

/* A preloaded sanitizer has not started yet, and its versions of libc's functions would crash. Our constructor then begins. */
void __sanitizer_set_report_path(const char *path) __attribute__((weak));
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

UNCHECKED static void *on_load(void) {
    if (self.symbols || !__sanitizer_set_report_path) refresh();
    return (void *)on_load;
}

UNCHECKED void *__gmon_start__(void) { return on_load(); }
