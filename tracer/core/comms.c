#include "core/comms.h"

#include <inttypes.h>

#include "core/definitions.h"
#include "core/fork.h"
#include "core/record.h"
#include "core/state.h"
#include "thin/table.h"

#define MAX_PROVISIONAL (1 << 17) /* further ones are defined at once */
#define REMEMBERED_FREED 4096     /* more than a window has calls */
#define MAX_FREED (1 << 16)       /* of more between two rounds of the writer, some are never forgotten */

struct provisional {
    uint64_t key; /* its id */
    struct gv_text line;
    int32_t id_in_file;
    bool freed;
};

/* It also makes the ids reach the file in order. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
GV_HELD_AT_FORK(lock);
static struct gv_entries provisional;
static int32_t freed[MAX_FREED];
static uint64_t freed_count, forgotten_count;

static struct gv_text describe(uint64_t key, const int32_t *members, int32_t size) {
    struct gv_text line = {0};
    gv_text_printf(&line, "{\"type\":\"comm\",\"key\":\"%016" PRIx64 "\",\"size\":%d", key, size);
    if (!members) return line;
    gv_text_printf(&line, ",\"members\":[");
    for (int32_t first = 0, count; first < size; first += count) {
        const int32_t *run = members + first;
        int32_t stride = first + 1 < size ? run[1] - run[0] : 1;
        for (count = 1; first + count < size && run[count] - run[count - 1] == stride;) count++;
        gv_text_printf(&line, "%s[%d,%d,%d]", first ? "," : "", run[0], count, stride);
    }
    gv_text_printf(&line, "]");
    return line;
}

/* With the lock held. */
static int32_t define(struct gv_text *line) {
    static int32_t count;
    gv_text_printf(line, ",\"id\":%d", ++count);
    gv_define(line);
    return count;
}

static int32_t add(uint64_t key, const int32_t *members, int32_t size, int32_t place, bool may_wait) {
    static uint32_t provisional_count;
    if (!gv_tracing()) return 0;
    GV_PROTECT_CALLER;
    struct gv_text line = describe(key, members, size);
    if (place >= 0) gv_text_printf(&line, ",\"place\":%d", place);
    pthread_mutex_lock(&lock);
    int32_t id = GV_FIRST_PROVISIONAL_COMM + provisional_count++ % GV_FIRST_PROVISIONAL_COMM;
    may_wait &= provisional.count < MAX_PROVISIONAL && !gv_entry_find(&provisional, sizeof(struct provisional), id);
    struct provisional *comm = may_wait ? gv_entry_find_or_add(&provisional, sizeof *comm, id) : NULL;
    if (comm) comm->line = line;
    else id = define(&line);
    pthread_mutex_unlock(&lock);
    return id;
}

int32_t gv_define_comm(uint64_t key, const int32_t *members, int32_t size) { return add(key, members, size, -1, false); }

int32_t gv_define_placed_comm(uint64_t key, int32_t size, int32_t place) { return add(key, NULL, size, place, false); }

int32_t gv_add_mortal_comm(uint64_t key, const int32_t *members, int32_t size) { return add(key, members, size, -1, gv_thinned()); }

void gv_comm_freed(int32_t id) {
    if (!id || !gv_tracing()) return;
    pthread_mutex_lock(&lock);
    struct provisional *comm = gv_entry_find(&provisional, sizeof *comm, id);
    if (comm) comm->freed = true;
    if (freed_count - forgotten_count < MAX_FREED) freed[freed_count++ % MAX_FREED] = id;
    pthread_mutex_unlock(&lock);
}

int32_t gv_define_provisional_comm(int32_t id) {
    pthread_mutex_lock(&lock);
    struct provisional *comm = gv_entry_find(&provisional, sizeof *comm, id);
    if (comm && !comm->id_in_file) comm->id_in_file = define(&comm->line);
    id = comm ? comm->id_in_file : 0;
    pthread_mutex_unlock(&lock);
    return id;
}

bool gv_comm_went_unnamed(int32_t id) {
    if (id < GV_FIRST_PROVISIONAL_COMM) return false;
    pthread_mutex_lock(&lock);
    const struct provisional *comm = gv_entry_find(&provisional, sizeof *comm, id);
    bool unnamed = !comm || (comm->freed && !comm->id_in_file);
    pthread_mutex_unlock(&lock);
    return unnamed;
}

int32_t gv_forget_a_comm(void) {
    pthread_mutex_lock(&lock);
    int32_t id = freed_count - forgotten_count > REMEMBERED_FREED ? freed[forgotten_count++ % MAX_FREED] : 0;
    struct provisional *comm = id ? gv_entry_find(&provisional, sizeof *comm, id) : NULL;
    if (comm) gv_text_free(&comm->line), gv_entry_remove(&provisional, sizeof *comm, comm);
    pthread_mutex_unlock(&lock);
    return id;
}
