/* The routines that Python calls. It parses this file with cffi, so there are no includes or conditionals.
 * A struct that begins with `rows` is a table: a dict of equally long arrays in Python, which explains the columns. */
#pragma once

/* walk.c */

struct gv_chunk {
    int64_t offset, kind, encoding, payload_bytes, payload_crc, thread, rows, begin_ns, end_ns, first_operation,
        previous_node;
};

int64_t gv_walk(int descriptor, int64_t offset, int64_t size, struct gv_chunk *chunks, int64_t room);

/* columns.c and checks.c. A result that is not NULL says how the chunk is damaged. */

#define GV_TABLES 11

struct gv_payload {
    int64_t rows[GV_TABLES];    /* by enum gv_table */
    int64_t columns[GV_TABLES]; /* how many of the known ones are stored */
    int64_t offset[GV_TABLES];  /* of the first column in the bytes; 0 if the table is absent */
    int64_t first[GV_TABLES];   /* of the first column in `values`, where the others follow it */
    int64_t bytes, words;
    int64_t *values; /* room for `words`, given by the caller */
};

const char *gv_index_payload(struct gv_payload *payload, const char *data, int64_t bytes);
const char *gv_decode_payload(struct gv_payload *payload, const char *data);
const char *gv_check_host(const struct gv_payload *payload, const struct gv_chunk *chunk, int64_t nodes,
                          int64_t comms);

/* blocks.c */

struct calls {
    int64_t rows;
    int32_t *rank, *thread;
    int64_t *node, *previous, *gap_ns, *enter_ns, *exit_ns, *work;
};

struct operations {
    int64_t rows;
    int64_t *call;
    int8_t *role;
    int64_t *comm;
    int32_t *comm_shape, *peer;
    int64_t *tag, *bytes, *id, *request;
};

struct samples {
    int64_t rows;
    int64_t *call, *at_return, *span_ns, *cpu_ns, *queue_ns, *sleeps, *minor_faults, *major_faults, *cpu;
};

struct block {
    struct calls *calls; /* `rows` counts those filled */
    struct operations *operations;
    struct samples *samples;
    int64_t *counters; /* `call` and each of the job's counters, in columns of `counter_room` */
    int64_t counter_rows, counter_room, counter_names;
};

struct source {
    int64_t rank, unix_offset_ns, last_node;
    int64_t *node, *comm, *comm_shape; /* by the file's ids */
    int64_t *counter;                  /* by the job's counters: the file's, or -1 */
};

void gv_append_chunk(struct block *block, const struct source *source, const struct gv_payload *payload,
                     const struct gv_chunk *chunk);

/* tables.c. Slots are a hash table: zeros, a power of two of them, and more than there are keys. */

struct slots {
    int64_t rows;
    int32_t *row;
};

int64_t gv_group(const int64_t *keys, int64_t rows, struct slots *slots, int64_t *codes, int64_t *uniques);
void gv_lookup(const int64_t *keys, int64_t rows, struct slots *slots, const int64_t *wanted, int64_t count,
               int64_t *found);
void gv_order(const int64_t *codes, int64_t rows, int64_t *starts, int64_t *order);

/* sums.c */

struct totals {
    int64_t rows;
    int64_t *key, *count, *total, *row;
};

struct axis {
    int64_t start_ns, width_ns, bins;
};

struct intervals {
    int64_t rows;
    int64_t *label, *start_ns, *end_ns;
};

int64_t gv_totals(const int64_t *keys, const int64_t *values, int64_t rows, struct slots *slots, struct totals *totals);
int64_t gv_spread(const struct axis *axis, const struct intervals *intervals, const double *amounts, int64_t kinds,
                  struct slots *slots, int64_t room, int64_t *keys, double *sums);
int64_t gv_stand_out(const float *levels, const int64_t *sizes, int64_t series, int64_t neighbours, double threshold,
                     int64_t *places, double *excesses);

/* transfers.c */

struct transfers {
    int64_t rows;
    int64_t *call;
    int8_t *role;
    _Bool *completed;
    int32_t *rank, *peer, *comm_shape;
    int64_t *comm, *tag, *bytes, *id, *node, *post_ns, *key, *ordinal;
};

struct channels {
    int64_t rows;
    int64_t *key, *count;
};

int64_t gv_begin_transfers(struct transfers *transfers, int64_t carried, const struct calls *calls,
                           const struct operations *operations, int64_t *row_of, int64_t *missed);
void gv_end_transfers(struct transfers *transfers, const struct operations *operations, const int64_t *posts,
                      const int64_t *ends, int64_t count);
int64_t gv_give_keys(struct transfers *transfers, const int64_t *order, int64_t count, int64_t ranks,
                     struct channels *channels, int64_t known, struct slots *slots);

/* waits.c */

struct records {
    int64_t rows;
    int64_t *key, *post_ns;
    int32_t *rank;
    float *progress_ns;
};

struct peers {
    int64_t rows;
    int64_t *post_ns, *progress_ns;
    int32_t *rank;
};

struct waits {
    int64_t rows;
    int64_t *wait_from_ns, *ready_ns, *bytes;
    int32_t *late_rank, *transfers, *remote, *comm_shape;
    _Bool *root, *asynchronous, *progressed, *overlapped, *unknown_wait;
};

#define GV_MAX_FLIGHT_NS 2000000
#define GV_FLIGHT_NS 20000     /* a slow network's latency; a message takes 1 ns a byte on top of it */
#define GV_CLOCK_ERROR_NS 5000 /* aligned clocks agree to about this */

void gv_clock_shifts(const int32_t *ranks, const int64_t *times_ns, int64_t rows, const int64_t *clock_of,
                     const double *values_ns, int64_t knots, int64_t first_ns, double step_ns, int64_t *shifts_ns);
void gv_make_records(struct records *records, const struct transfers *transfers, const int64_t *rows,
                     const int64_t *enter_ns, const int64_t *resumed_ns);
void gv_find_peers(struct peers *peers, const struct transfers *transfers, const struct records *records,
                   struct slots *slots, int64_t first_ns, int64_t last_ns);
void gv_find_waits(struct waits *waits, const struct calls *calls, const struct transfers *transfers,
                   const struct peers *peers, const int64_t *host_of, int64_t ranks);

/* ledger.c. The grid has a row of `axis->bins` numbers for each rank from `first_rank` on. */

struct bookings {
    int64_t rows;
    int32_t *rank;
    int64_t *start_ns, *end_ns, *amount;
};

void gv_book(int64_t *grid, const struct axis *axis, const struct bookings *bookings, int64_t first_rank);
void gv_book_largest(int64_t *grid, const struct axis *axis, const struct bookings *bookings, int64_t first_rank);
