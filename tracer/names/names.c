#include "names/names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "core/clock.h"
#include "core/definitions.h"
#include "core/fork.h"
#include "core/map.h"
#include "core/state.h"
#include "names/binary.h"

/* The writer shares the program's core, so naming takes this much CPU time at once, and at most once a period. */
#define SLICE_NS 1000000
#define PERIOD_NS 90000000
#define FLUSH_SLICE_NS 50000000
/* Larger tables than this are read by a few ranks only, to spare the file system. The analysis pools what they find. */
#define SMALL_TABLES_BYTES (4 << 20)
#define SAMPLED_RANKS 8

struct site {
    const struct gv_module *module;
    uintptr_t address;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
GV_HELD_AT_FORK(lock);
static struct gv_map seen;
static struct gv_text waiting; /* of struct site */

/* The sites of one module, while the writer works through its tables. */
static struct batch {
    const struct gv_module *module;
    struct gv_binary binary;
    uint64_t symbols_done, lines_done;
} batch;

GV_AFTER_FORK {
    gv_descriptor_close(&batch.binary.file);
    batch = (struct batch){0};
}

void gv_name_later(const struct gv_module *module, uintptr_t address) {
    uint64_t key = gv_hash(gv_hash(0, module->id), address);
    pthread_mutex_lock(&lock);
    if (!gv_map_get(&seen, key) && gv_map_put(&seen, key, 1))
        gv_text_append(&waiting, (const char *)&(struct site){module, address}, sizeof(struct site));
    pthread_mutex_unlock(&lock);
}

static int compare_places(const void *a, const void *b) {
    uint64_t first = ((const struct gv_place *)a)->address, second = ((const struct gv_place *)b)->address;
    return (first > second) - (first < second);
}

/* Moves the sites of the module that has waited longest into the batch. */
static bool take_sites(void) {
    pthread_mutex_lock(&lock);
    struct site *sites = (void *)waiting.data;
    size_t count = waiting.length / sizeof *sites, left = 0;
    struct gv_binary *binary = &batch.binary;
    if (count && (binary->places = calloc(count, sizeof *binary->places))) {
        batch.module = sites->module;
        for (size_t i = 0; i < count; i++) {
            /* A return address may belong to the next line, or even to the next function. */
            if (sites[i].module == batch.module) binary->places[binary->place_count++].address = sites[i].address - 1;
            else sites[left++] = sites[i];
        }
        waiting.length = left * sizeof *sites;
    }
    pthread_mutex_unlock(&lock);
    if (batch.module) qsort(binary->places, binary->place_count, sizeof *binary->places, compare_places);
    return batch.module;
}

static bool open_module(void) {
    int32_t rank = gv_process.identity.rank, size = gv_process.identity.size;
    /* The program's own file stays readable there after a rebuild, unless the loader was run by name. */
    bool is_program = !*batch.module->loaded_name && getauxval(AT_BASE) && !gv_process.main_thread_ended;
    const char *path = is_program ? "/proc/self/exe" : batch.module->path;
    if (!gv_open_binary(&batch.binary, path, batch.module->build_id)) return false;
    bool small = batch.binary.symbols.sh_size + batch.binary.lines.sh_size <= SMALL_TABLES_BYTES;
    return small || rank <= 1 || rank == size - 1 || rank % gv_most(size / SAMPLED_RANKS, 1) == 0;
}

static void define_place(const struct gv_place *place) {
    char name[GV_MAX_NAME_BYTES] = "";
    if (place->function_name) gv_read_section(&batch.binary, &batch.binary.symbol_names, place->function_name, name, sizeof name - 1);
    name[strcspn(name, "@")] = 0;
    struct gv_text line = {0};
    gv_text_printf(&line, "{\"type\":\"site\",\"module\":%u,\"address\":%" PRIu64 ",\"function_offset\":%" PRIu64 ",\"line\":%u",
                   batch.module->id, place->address + 1, *name ? place->address + 1 - place->function_address : 0, place->line);
    gv_text_field(&line, "function", name);
    gv_text_field(&line, "file", place->file);
    gv_define(&line);
}

static void end_batch(bool named) {
    for (size_t i = 0; i < batch.binary.place_count; i++) {
        if (named) define_place(&batch.binary.places[i]);
        free(batch.binary.places[i].file);
    }
    free(batch.binary.places);
    gv_descriptor_close(&batch.binary.file);
    batch = (struct batch){0};
}

/* Returns whether there was anything to do. */
static bool take_a_step(void) {
    struct gv_binary *binary = &batch.binary;
    struct stat status;
    if (!batch.module) {
        if (!take_sites()) return false;
        if (!open_module()) end_batch(false);
    } else if (!gv_descriptor_intact(&binary->file, &status)) end_batch(false);
    else if (batch.symbols_done < binary->symbols.sh_size) batch.symbols_done = gv_find_functions(binary, batch.symbols_done);
    else if (batch.lines_done < binary->lines.sh_size) batch.lines_done = gv_find_lines(binary, batch.lines_done);
    else end_batch(true);
    return true;
}

void gv_name_sites(bool flushing) {
    static int64_t due_ns;
    int64_t now_ns = gv_clock_ns(CLOCK_MONOTONIC);
    if ((!flushing && now_ns < due_ns) || !take_a_step()) return;
    due_ns = now_ns + PERIOD_NS;
    int64_t end_ns = gv_clock_ns(CLOCK_THREAD_CPUTIME_ID) + (flushing ? FLUSH_SLICE_NS : SLICE_NS);
    while (take_a_step() && gv_clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns) continue;
}
