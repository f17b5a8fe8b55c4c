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
/* Samples keep finding new addresses, and each round reads whole tables again. So rounds take at most 1/1000 of the time. */
#define TIME_PER_COST 1000
#define LEAST_ROUND_NS 1000000000

struct site {
    const struct gv_module *module;
    uintptr_t address;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
GV_HELD_AT_FORK(lock);
static struct gv_map seen;
static struct gv_text waiting; /* of struct site */

/* The addresses in sampled stacks. A forked child names its own anew. */
static struct {
    struct gv_map seen, functions;
    struct gv_text waiting, in_round;
    int64_t cost_ns, round_ns; /* of the last round, and when it began */
} sampled;

/* The sites of one module, while the writer works through its tables. */
static struct batch {
    const struct gv_module *module;
    bool sampled;
    struct gv_binary binary;
    uint64_t symbols_done, lines_done;
} batch;

GV_AFTER_FORK {
    gv_descriptor_close(&batch.binary.file);
    batch = (struct batch){0};
    sampled = (typeof(sampled)){0};
}

static bool add_site(struct gv_map *seen, struct gv_text *sites, const struct gv_module *module, uintptr_t address) {
    uint64_t key = gv_hash(gv_hash(0, module->id), address);
    pthread_mutex_lock(&lock);
    bool is_new = !gv_map_get(seen, key) && gv_map_put(seen, key, 1);
    if (is_new) gv_text_append(sites, (const char *)&(struct site){module, address}, sizeof(struct site));
    pthread_mutex_unlock(&lock);
    return is_new;
}

void gv_name_later(const struct gv_module *module, uintptr_t address) { add_site(&seen, &waiting, module, address); }

bool gv_name_sampled(const struct gv_module *module, uintptr_t address) { return add_site(&sampled.seen, &sampled.waiting, module, address); }

static void begin_round(int64_t now_ns) {
    pthread_mutex_lock(&lock);
    if (sampled.waiting.length) gv_text_append(&sampled.in_round, sampled.waiting.data, sampled.waiting.length);
    sampled.waiting.length = 0;
    pthread_mutex_unlock(&lock);
    sampled.round_ns = now_ns, sampled.cost_ns = 0;
}

static int compare_places(const void *a, const void *b) {
    uint64_t first = ((const struct gv_place *)a)->address, second = ((const struct gv_place *)b)->address;
    return (first > second) - (first < second);
}

/* Moves the sites of the module that has waited longest into the batch. */
static bool take_sites(void) {
    pthread_mutex_lock(&lock);
    struct gv_text *queue = waiting.length ? &waiting : &sampled.in_round;
    struct site *sites = (void *)queue->data;
    size_t count = queue->length / sizeof *sites, left = 0;
    struct gv_binary *binary = &batch.binary;
    if (count && (binary->places = calloc(count, sizeof *binary->places))) {
        batch.module = sites->module;
        for (size_t i = 0; i < count; i++) {
            /* A return address may belong to the next line, or even to the next function. */
            if (sites[i].module == batch.module) binary->places[binary->place_count++].address = sites[i].address - 1;
            else sites[left++] = sites[i];
        }
        batch.sampled = queue != &waiting;
        queue->length = left * sizeof *sites;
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

static void read_name(const struct gv_place *place, char name[GV_MAX_NAME_BYTES]) {
    name[place->function_name ? gv_read_section(&batch.binary, &batch.binary.symbol_names, place->function_name, name, GV_MAX_NAME_BYTES - 1) : 0] = 0;
    name[strcspn(name, "@")] = 0;
}

/* Many sampled addresses share a function, whose name may be long. So functions and lines are defined apart. */
static void define_functions(void) {
    for (const struct gv_place *place = batch.binary.places; place < batch.binary.places + batch.binary.place_count; place++) {
        uint64_t key = gv_hash(gv_hash(0, batch.module->id), place->function_address);
        if (!place->function_name || gv_map_get(&sampled.functions, key) || !gv_map_put(&sampled.functions, key, 1)) continue;
        char name[GV_MAX_NAME_BYTES];
        read_name(place, name);
        struct gv_text line = {0};
        gv_text_printf(&line, "{\"type\":\"function\",\"module\":%u,\"address\":%" PRIu64 ",\"bytes\":%" PRIu64, batch.module->id,
                       place->function_address, place->function_bytes);
        gv_text_field(&line, "name", name);
        gv_define(&line);
    }
}

static void define_line(const struct gv_place *place) {
    if (!place->line) return;
    struct gv_text line = {0};
    gv_text_printf(&line, "{\"type\":\"line\",\"module\":%u,\"address\":%" PRIu64 ",\"line\":%u", batch.module->id, place->address + 1, place->line);
    gv_text_path(&line, "file", place->file);
    gv_define(&line);
}

static void define_site(const struct gv_place *place) {
    char name[GV_MAX_NAME_BYTES];
    read_name(place, name);
    struct gv_text line = {0};
    gv_text_printf(&line, "{\"type\":\"site\",\"module\":%u,\"address\":%" PRIu64 ",\"function_offset\":%" PRIu64 ",\"line\":%u",
                   batch.module->id, place->address + 1, *name ? place->address + 1 - place->function_address : 0, place->line);
    gv_text_field(&line, "function", name);
    gv_text_path(&line, "file", place->file);
    gv_define(&line);
}

static void end_batch(bool named) {
    for (size_t i = 0; i < batch.binary.place_count; i++) {
        if (named) (batch.sampled ? define_line : define_site)(&batch.binary.places[i]);
        free(batch.binary.places[i].file);
    }
    free(batch.binary.places);
    gv_descriptor_close(&batch.binary.file);
    batch = (struct batch){0};
}

/* Before a flush, a large table of lines would use up the time that other modules need for their functions. */
static bool wants_lines(bool flushing) {
    return !batch.sampled || (batch.module->role == GV_MODULE_PROGRAM && (!flushing || batch.binary.lines.sh_size <= SMALL_TABLES_BYTES));
}

static void find_functions(void) {
    batch.symbols_done = gv_find_functions(&batch.binary, batch.symbols_done);
    if (batch.sampled && batch.symbols_done >= batch.binary.symbols.sh_size) define_functions();
}

/* Returns whether there was anything to do. */
static bool take_a_step(bool flushing) {
    struct gv_binary *binary = &batch.binary;
    struct stat status;
    if (!batch.module) {
        if (!take_sites()) return false;
        if (!open_module()) end_batch(false);
    } else if (!gv_descriptor_intact(&binary->file, &status)) end_batch(false);
    else if (batch.symbols_done < binary->symbols.sh_size) find_functions();
    else if (batch.lines_done < binary->lines.sh_size && wants_lines(flushing)) batch.lines_done = gv_find_lines(binary, batch.lines_done);
    else end_batch(true);
    return true;
}

void gv_name_sites(bool flushing) {
    static int64_t due_ns;
    int64_t now_ns = gv_clock_ns(CLOCK_MONOTONIC);
    bool in_round = batch.sampled || sampled.in_round.length;
    if (flushing || (!in_round && now_ns - sampled.round_ns >= gv_most(LEAST_ROUND_NS, TIME_PER_COST * sampled.cost_ns))) begin_round(now_ns);
    if ((!flushing && now_ns < due_ns) || !take_a_step(flushing)) return;
    due_ns = now_ns + PERIOD_NS;
    int64_t start_ns = gv_clock_ns(CLOCK_THREAD_CPUTIME_ID), spent_ns = 0;
    while (spent_ns < (flushing ? FLUSH_SLICE_NS : SLICE_NS) && take_a_step(flushing)) spent_ns = gv_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    sampled.cost_ns += spent_ns;
}
