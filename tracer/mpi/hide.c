/* We export calls that older MPI libraries lack. A program that probes for one, by a weak reference
 * (mpi4py) or with dlsym, must not find ours, or it would skip its own fallback. So such exports are
 * struck from our symbol table, and weak references that were already bound to them are cleared. */
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "library.h"

struct object {
    const struct dl_phdr_info *info;
    ElfW(Sym) *symbols;
    const char *names;
    const uint32_t *gnu_hash, *hash;
    const ElfW(Rela) *relocations;
    size_t relocation_count;
};

struct hiding {
    bool (*lacked)(const char *name);
    struct dl_phdr_info self;
};

static const ElfW(Phdr) *segment_at(const struct dl_phdr_info *info, uint32_t type, word address) {
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++)
        if (segment->p_type == type && address - (info->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
            return segment;
    return NULL;
}

static struct object read_object(const struct dl_phdr_info *info) {
    struct object object = {.info = info};
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
        if (segment->p_type != PT_DYNAMIC) continue;
        for (const ElfW(Dyn) *entry = (void *)(info->dlpi_addr + segment->p_vaddr); entry->d_tag; entry++) {
            word value = entry->d_un.d_ptr; /* the loader relocates these in some objects only */
            void *address = (void *)(value < info->dlpi_addr ? value + info->dlpi_addr : value);
            if (entry->d_tag == DT_SYMTAB) object.symbols = address;
            if (entry->d_tag == DT_STRTAB) object.names = address;
            if (entry->d_tag == DT_GNU_HASH) object.gnu_hash = address;
            if (entry->d_tag == DT_HASH) object.hash = address;
            if (entry->d_tag == DT_RELA) object.relocations = address;
            if (entry->d_tag == DT_RELASZ) object.relocation_count = value / sizeof(ElfW(Rela));
        }
    }
    return object;
}

/* Only the hash tables tell where the symbol table ends. */
static uint32_t count_symbols(const struct object *object) {
    if (object->hash) return object->hash[1];
    if (!object->gnu_hash) return 0;
    uint32_t bucket_count = object->gnu_hash[0], first_hashed = object->gnu_hash[1], last = 0;
    const uint32_t *buckets = object->gnu_hash + 4 + 2 * object->gnu_hash[2], *chains = buckets + bucket_count;
    for (uint32_t i = 0; i < bucket_count; i++)
        if (buckets[i] > last) last = buckets[i];
    if (last < first_hashed) return first_hashed;
    while (!(chains[last - first_hashed] & 1)) last++;
    return last + 1;
}

static void clear(const struct dl_phdr_info *info, word *place) {
    word page_bytes = (word)sysconf(_SC_PAGESIZE), page = (word)place & -page_bytes;
    const ElfW(Phdr) *load = segment_at(info, PT_LOAD, (word)place);
    const ElfW(Phdr) *relro = segment_at(info, PT_GNU_RELRO, (word)place);
    if (!load) return;
    /* The loader leaves the last, partial page of the read-only-after-relocation part writable. */
    bool sealed = relro && page + page_bytes <= info->dlpi_addr + relro->p_vaddr + relro->p_memsz;
    bool writable = (load->p_flags & PF_W) && !sealed;
    int protection = PROT_READ | (load->p_flags & PF_X ? PROT_EXEC : 0);
    if (!writable && mprotect((void *)page, page_bytes, protection | PROT_WRITE) != 0) return;
    *place = 0;
    if (!writable) mprotect((void *)page, page_bytes, protection);
}

static int strike_own_symbols(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    struct hiding *hiding = argument;
    if (!segment_at(info, PT_LOAD, (word)&mpi)) return 0;
    hiding->self = (struct dl_phdr_info){
        .dlpi_addr = info->dlpi_addr, .dlpi_phdr = info->dlpi_phdr, .dlpi_phnum = info->dlpi_phnum};
    struct object self = read_object(info);
    for (uint32_t i = 0, count = count_symbols(&self); i < count; i++)
        if (self.symbols[i].st_value && hiding->lacked(self.names + self.symbols[i].st_name))
            clear(info, &self.symbols[i].st_value); /* the loader passes over a symbol without a value */
    return 1;
}

static int clear_weak_references(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    const struct hiding *hiding = argument;
    struct object object = read_object(info);
    if (!object.symbols || !object.relocations) return 0;
    for (size_t i = 0; i < object.relocation_count; i++) {
        const ElfW(Sym) *symbol = &object.symbols[ELF64_R_SYM(object.relocations[i].r_info)];
        if (ELF64_ST_BIND(symbol->st_info) != STB_WEAK || symbol->st_shndx != SHN_UNDEF) continue;
        word *place = (word *)(info->dlpi_addr + object.relocations[i].r_offset);
        if (hiding->lacked(object.names + symbol->st_name) && segment_at(&hiding->self, PT_LOAD, *place))
            clear(info, place);
    }
    return 0;
}

void hide_exports(bool (*lacked)(const char *name)) {
    struct hiding hiding = {.lacked = lacked};
    if (dl_iterate_phdr(strike_own_symbols, &hiding)) dl_iterate_phdr(clear_weak_references, &hiding);
}
