#include "core/loaded.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct gv_loaded gv_read_loaded(const struct dl_phdr_info *info) {
    struct gv_loaded object = {.bias = info->dlpi_addr, .segments = info->dlpi_phdr, .segment_count = info->dlpi_phnum};
    for (const ElfW(Phdr) *segment = object.segments; segment < object.segments + object.segment_count; segment++) {
        if (segment->p_type != PT_DYNAMIC) continue;
        for (const ElfW(Dyn) *entry = (void *)(object.bias + segment->p_vaddr); entry->d_tag; entry++) {
            uintptr_t value = entry->d_un.d_ptr; /* the loader relocates these in some objects only */
            void *address = (void *)(gv_segment_at(&object, PT_LOAD, (void *)value) ? value : value + object.bias);
            if (entry->d_tag == DT_SYMTAB) object.symbols = address;
            if (entry->d_tag == DT_STRTAB) object.names = address;
            if (entry->d_tag == DT_GNU_HASH) object.gnu_hash = address;
            if (entry->d_tag == DT_HASH) object.hash = address;
            if (entry->d_tag == DT_RELA) object.relocations = address;
            if (entry->d_tag == DT_JMPREL) object.calls = address;
            if (entry->d_tag == DT_PLTRELSZ) object.call_count = value / sizeof(ElfW(Rela));
            if (entry->d_tag == DT_RELASZ) object.relocation_count = value / sizeof(ElfW(Rela));
        }
    }
    return object;
}

const ElfW(Phdr) *gv_segment_at(const struct gv_loaded *object, uint32_t type, const void *address) {
    for (const ElfW(Phdr) *segment = object->segments; segment < object->segments + object->segment_count; segment++)
        if (segment->p_type == type && (uintptr_t)address - (object->bias + segment->p_vaddr) < segment->p_memsz) return segment;
    return NULL;
}

/* The layout of DT_GNU_HASH. The buckets follow the filter, and the chains follow the buckets. */
struct gnu_table {
    uint32_t bucket_count, first_hashed, filter_words, filter_shift;
    uint64_t filter[];
};

static const uint32_t *buckets_of(const struct gnu_table *table) { return (const void *)(table->filter + table->filter_words); }

/* A symbol's hash, with the lowest bit set in the last one of a bucket. */
static uint32_t chain_at(const struct gnu_table *table, uint32_t symbol) {
    return buckets_of(table)[table->bucket_count + symbol - table->first_hashed];
}

/* Only the hash tables tell where the symbol table ends. */
uint32_t gv_count_symbols(const struct gv_loaded *object) {
    const struct gnu_table *table = (const void *)object->gnu_hash;
    if (object->hash || !table) return object->hash ? object->hash[1] : 0;
    uint32_t last = 0;
    for (uint32_t i = 0; i < table->bucket_count; i++)
        if (buckets_of(table)[i] > last) last = buckets_of(table)[i];
    if (last < table->first_hashed) return table->first_hashed;
    while (!(chain_at(table, last) & 1)) last++;
    return last + 1;
}

uint32_t gv_gnu_hash(const char *name) {
    uint32_t hash = 5381;
    while (*name) hash = hash * 33 + (uint8_t)*name++;
    return hash;
}

static uint32_t classic_hash(const char *name) {
    uint32_t hash = 0;
    while (*name) {
        hash = (hash << 4) + (uint8_t)*name++;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    return hash;
}

static bool is_definition(const struct gv_loaded *object, uint32_t index, const char *name) {
    const ElfW(Sym) *symbol = &object->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && !strcmp(object->names + symbol->st_name, name);
}

bool gv_defines(const struct gv_loaded *object, const char *name, uint32_t gnu_hash) {
    const struct gnu_table *table = (const void *)object->gnu_hash;
    if (table && table->bucket_count) {
        uint64_t bits = UINT64_C(1) << gnu_hash % 64 | UINT64_C(1) << (gnu_hash >> table->filter_shift) % 64;
        if ((table->filter[gnu_hash / 64 & (table->filter_words - 1)] & bits) != bits) return false;
        for (uint32_t i = buckets_of(table)[gnu_hash % table->bucket_count]; i; i = chain_at(table, i) & 1 ? 0 : i + 1)
            if ((chain_at(table, i) ^ gnu_hash) < 2 && is_definition(object, i, name)) return true;
    } else if (object->hash && object->hash[0]) {
        const uint32_t *buckets = object->hash + 2, *chains = buckets + object->hash[0];
        for (uint32_t i = buckets[classic_hash(name) % object->hash[0]]; i; i = chains[i])
            if (is_definition(object, i, name)) return true;
    }
    return false;
}

bool gv_set_writable(const struct gv_loaded *object, void *start, size_t bytes, bool writable) {
    uintptr_t page_bytes = getpagesize(), page = (uintptr_t)start & -page_bytes;
    const ElfW(Phdr) *load = gv_segment_at(object, PT_LOAD, start), *relro = gv_segment_at(object, PT_GNU_RELRO, start);
    if (!load) return false;
    /* The loader leaves the last, partial page of the read-only-after-relocation part writable. */
    bool sealed = relro && page + page_bytes <= object->bias + relro->p_vaddr + relro->p_memsz;
    if (load->p_flags & PF_W && !sealed) return true;
    int protection = PROT_READ | (load->p_flags & PF_X ? PROT_EXEC : 0) | (writable ? PROT_WRITE : 0);
    return !mprotect((void *)page, (uintptr_t)start + bytes - page, protection);
}
