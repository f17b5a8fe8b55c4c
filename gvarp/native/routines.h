/* The routines that Python calls. It parses this file with cffi, so there are no includes or conditionals.
 * A struct that begins with `rows` is a table: a dict of equally long arrays in Python, which explains the columns. */
#pragma once

/* crc.c */

uint32_t gv_crc32(const void *data, size_t bytes);

/* walk.c */

struct gv_chunk {
    int64_t offset, kind, encoding, payload_bytes, payload_crc, thread, rows, begin_ns, end_ns, first_operation,
        previous_node;
};

int64_t gv_walk(int descriptor, int64_t offset, int64_t size, struct gv_chunk *chunks, int64_t room);

/* columns.c and checks.c. A result that is not NULL says how the chunk is damaged. */

#define GV_TABLES 24 /* more than the highest id */

struct gv_payload {
    int64_t rows[GV_TABLES];    /* by enum gv_table */
    int64_t columns[GV_TABLES]; /* how many of the known ones are stored */
    int64_t offset[GV_TABLES];  /* of the first column in the bytes; 0 if the table is absent */
    int64_t coded[GV_TABLES];   /* how many bytes the columns take if the table is coded, or else -1 */
    int64_t first[GV_TABLES];   /* of the first column in `values`, where the others follow it */
    int64_t stride[GV_TABLES];  /* from one column to the next in `values`; at first, `rows` */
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

struct transfers {
    int64_t rows;
    int64_t *call;
    int8_t *role;
    _Bool *completed;
    int32_t *rank, *peer, *comm_shape;
    int64_t *comm, *tag, *bytes, *id, *node, *post_ns, *key, *ordinal;
};

struct operations {
    int64_t rows;
    int8_t *role;
    int64_t *call, *peer, *tag, *bytes, *request;
};

struct samples {
    int64_t rows;
    int64_t *call, *at_return, *span_ns, *cpu_ns, *queue_ns, *sleeps, *minor_faults, *major_faults, *cpu;
    int64_t *reference_ps, *chain_ps, *memory_ps;
};

struct block {
    struct calls *calls; /* `rows` counts those filled */
    struct transfers *transfers;
    struct operations *operations;
    struct samples *samples;
    int64_t *arguments; /* by call, or NULL */
    int64_t *counters; /* `call` and each of the job's counters, in columns of `counter_room` */
    int64_t counter_rows, counter_room, counter_names;
    int64_t call_room, transfer_room, operation_room, sample_room;
    int64_t *circle_of; /* by rank, or NULL. With it, the block gets little more than what other circles need. */
    int64_t ranks;
    _Bool *always_kept; /* by node, the calls that such a block gets in any case */
};

/* A chunk that is being read. Its calls that return after `done_ns` and by `cut_ns` belong to the tile. */
struct piece {
    struct gv_chunk chunk;
    int64_t rank, done_ns, cut_ns;
    int64_t at, checked; /* where its payload lies in the bytes that were read, and whether its checksum was right */
};

/* From the ids in the files of some consecutive ranks to the job's. */
struct sources {
    int64_t first_rank;
    int64_t *unix_offset_ns, *first_node, *first_comm; /* by rank; the last two have one more element */
    int64_t *node, *comm, *comm_shape;
    int64_t *counter; /* by rank and the job's counters: the file's, or -1 */
};

struct batch {
    int64_t count;
    const char *data;
    struct piece *pieces;
    int64_t *rows, *words; /* by piece: GV_TABLES counts of rows, and how many words it decodes to */
    const char **problems; /* by piece: how it is damaged, or NULL */
};

void gv_survey(const struct batch *batch, int64_t first, int64_t end);
void gv_read_host(const struct batch *batch, const struct sources *sources, int64_t *scratch, struct block *block,
                  struct block *ahead, int64_t ahead_ns);
void gv_read_tables(const struct batch *batch, const int64_t *first, const int64_t *stride, int64_t *values);

/* samples.c */

#define GV_PREEMPTION_NS 100000 /* far longer than a sample takes */

void gv_settle_samples(const struct samples *samples, const struct calls *calls);
void gv_split_off_cpu(const struct samples *samples, int64_t *asleep_ns, int64_t *preempted_ns);

/* clocks.c */

struct clocks {
    int64_t knots;
    int64_t step_ns;
    int64_t *clock_of; /* by rank */
    int64_t *first_ns; /* by clock, as are the others */
    double *drift, *values_ns;
};

void gv_correct(const struct clocks *clocks, const int32_t *ranks, int64_t *times_ns, int64_t rows);

/* tables.c. Slots are a hash table: zeros, a power of two of them, and more than there are keys. */

struct slots {
    int64_t rows;
    int32_t *row;
};

/* A table that gains a row of `width` zeros for each new key. A routine that takes one begins at the row `from` of
 * its input. It returns -1 when it is done, or else the row at which the table was full. */
struct keyed {
    int64_t count, room, width;
    int64_t *keys, *values;
    int32_t *slots;
};

#define GV_SLOTS_PER_ROW 8 /* a collision costs a mispredicted branch, so most slots stay empty */

void gv_index_keys(struct keyed *table);
int64_t gv_group(const int64_t *keys, int64_t rows, struct slots *slots, int64_t *codes, int64_t *uniques);
void gv_drop_rows(char *column, int64_t width, int64_t rows, const int64_t *dropped, int64_t count);
void gv_lookup(const int64_t *keys, int64_t rows, struct slots *slots, const int64_t *wanted, int64_t count,
               int64_t *found);

struct axis {
    int64_t start_ns, width_ns, bins;
};

/* transfers.c */

#define GV_END_STEP 0x2545f4914f6cdd1d  /* times its rank, turns a channel's key into that of one end */
#define GV_UNCOUNTED 0x7fffffffffffffff /* the count of an end whose transfers are not to be matched */

void gv_end_transfers(struct transfers *transfers, const struct operations *operations, const int64_t *posts,
                      const int64_t *ends, int64_t count);
int64_t gv_give_keys(struct keyed *channels, struct transfers *transfers, const int64_t *order, int64_t count,
                     int64_t ranks, int64_t from);
int64_t gv_skip_keys(struct keyed *channels, const struct operations *skipped, int64_t rank, int64_t ranks, int64_t from);

/* counts.c */

int64_t gv_count_calls(struct keyed *edges, const struct calls *calls, int64_t from);
int64_t gv_count_transfers(struct keyed *edges, const struct transfers *transfers, const struct calls *calls,
                           int64_t from);

/* arrivals.c */

/* When a rank posted a message, or the last member entered a collective, and how much later it could go on. */
struct record {
    int64_t key, post_ns;
    int32_t rank;
    float progress_ns;
};

/* The same of the `count` members, out of `members`, that are known to have entered a collective. */
struct entry {
    int64_t key, post_ns, able_ns;
    int32_t rank, count, members, unused;
};

struct peers {
    int64_t rows;
    int64_t *post_ns, *progress_ns;
    int32_t *rank;
};

void gv_carry_resumed(const struct calls *calls, int64_t *resumed_ns);
void gv_count_records(const struct transfers *transfers, const int64_t *group_of, int64_t groups, int64_t *counts);
void gv_make_records(const struct transfers *transfers, const int64_t *enter_ns, const int64_t *resumed_ns,
                     const int64_t *group_of, int64_t *starts, struct record *records, struct entry *entries);
void gv_correct_records(const struct clocks *clocks, struct record *records, int64_t rows);
int64_t gv_merge_entries(const struct entry *entries, int64_t rows, struct slots *slots, struct entry *merged);
void gv_index_records(const struct record *records, int64_t rows, struct slots *slots);
void gv_find_peers(struct peers *peers, const struct transfers *transfers, const struct record *messages,
                   const struct slots *message_slots, _Bool *taken, const struct record *collectives,
                   const struct slots *collective_slots);

/* waits.c */

struct waits {
    int64_t rows;
    int64_t *wait_from_ns, *ready_ns, *bytes;
    int32_t *late_rank, *transfers, *remote, *comm_shape;
    _Bool *root, *asynchronous, *progressed, *overlapped, *unknown_wait;
};

#define GV_MAX_FLIGHT_NS 2000000
#define GV_FLIGHT_NS 20000     /* a slow network's latency; a message takes 1 ns a byte on top of it */
#define GV_CLOCK_ERROR_NS 5000 /* aligned clocks agree to about this */

void gv_find_waits(struct waits *waits, const struct calls *calls, const struct transfers *transfers,
                   const struct peers *peers, const int64_t *host_of, int64_t ranks, const _Bool *is_poll);

/* Calls with what gv_find_waits has found of them. */
struct waiting_calls {
    int64_t rows;
    int32_t *rank, *thread, *late_rank, *transfers, *comm_shape;
    int64_t *start_ns, *end_ns, *wait_from_ns, *ready_ns, *bytes;
    _Bool *progressed, *unknown_wait;
};

#define GV_DEVICE_THREAD -1 /* communication kernels count as the calls of this thread */

int64_t gv_time_waits(const struct waiting_calls *calls, int64_t *waited_ns, int64_t *unknown);

/* network.c */

int64_t gv_sample_transferring_calls(const struct waiting_calls *calls, int64_t most_calls, int64_t scramble,
                                     int64_t *stride, int64_t *rows);
int64_t gv_list_remote_transfers(const struct transfers *transfers, const _Bool *of_call, const int64_t *host_of,
                                 int64_t ranks, int64_t *rows);

/* absences.c */

#define GV_LAUNCH_NS 50000 /* a launch takes 3 to 10 us, and several times that under a tracer on a slow host */

struct gaps {
    int64_t rows;
    int64_t *call, *off_ns, *delay_ns; /* the last may be NULL */
    _Bool *idle;
};

struct waited {
    int64_t rows;
    int64_t *call, *off_ns, *waited_ns;
};

struct absences {
    int64_t rows;
    int32_t *rank, *thread;
    _Bool *in_call, *idle;
    int64_t *span_from_ns, *start_ns, *end_ns, *queue_ns, *stolen_ns, *asleep_ns, *held_ns, *frozen_ns;
    int64_t *earlier_queue_ns, *earlier_asleep_ns;
};

int64_t gv_find_absences(const struct samples *samples, const struct calls *calls, const struct gaps *calc,
                         const struct waited *comm, const int8_t *kinds, const _Bool *calls_device,
                         struct absences *table);

/* ledger.c. The grid has a row of `axis->bins` numbers for each rank from `first_rank` on. */

struct bookings {
    int64_t rows;
    int32_t *rank;
    int64_t *start_ns, *end_ns, *amount;
};

#define GV_READING_SCALE 1000 /* the logarithm of a probe's time is added up in whole thousandths */

/* The grids of some terms. */
struct call_terms {
    int64_t *wait, *wait_in_collectives, *transfer, *mpi_io, *setup, *polling, *device_wait, *side_wait, *side_transfer;
};

struct absence_terms {
    int64_t *queue, *stolen, *held, *asleep, *side_asleep, *long_gaps;
    int64_t *held_in_calls, *asleep_in_calls, *frozen, *long_calls;
};

struct sample_terms {
    int64_t *sampled, *minor_faults, *major_faults, *core;
};

struct booked_calls {
    int64_t rows;
    int32_t *rank, *thread, *comm_shape;
    int64_t *node, *start_ns, *end_ns, *waited_ns;
};

void gv_book_calls(const struct call_terms *terms, const struct axis *axis, int64_t first_rank,
                   const struct booked_calls *calls, const int8_t *kinds, const _Bool *calls_device);
void gv_book_sent(int64_t *grid, const struct axis *axis, const struct transfers *transfers, int64_t first_rank);
int64_t gv_list_unattended(const struct waiting_calls *calls, const int64_t *waited_ns, int64_t least_bytes,
                           struct bookings *waits);
void gv_book_absences(const struct absence_terms *terms, const struct axis *axis, int64_t first_rank,
                      const struct absences *table, const _Bool *is_timed, int64_t long_ns);
void gv_book_samples(const struct sample_terms *terms, const struct axis *axis, int64_t first_rank,
                     const struct samples *samples, const struct calls *calls, struct bookings *spans);
void gv_book_readings(int64_t *sums, int64_t *weights, const struct axis *axis, const struct bookings *readings,
                      int64_t first_rank, int64_t longest_ns);
void gv_book(int64_t *grid, const struct axis *axis, const struct bookings *bookings, int64_t first_rank);
void gv_book_largest(int64_t *grid, const struct axis *axis, const struct bookings *bookings, int64_t first_rank);

/* workloads.c and cells.c. A column that may be NULL says what that stands for. */

#define GV_MODES 5
#define GV_WHOLE 1048576 /* one segment, in a cell's count */
#define GV_DURATION_BITS 5

struct work {
    int64_t rows;
    int32_t *rank;
    int64_t *node, *previous, *start_ns, *end_ns, *from_ns;
    int64_t *fields;                           /* a hash of them; 0 */
    double *amount;                            /* 1 */
    int64_t *delay_ns, *preempted_ns, *off_ns; /* 0 */
    _Bool *unscored;                           /* false */
    int64_t *passes, *busy_ns;                 /* 1, and all of its time; else the row is a sum, and `amount` its mean */
};

struct completions {
    int64_t rows;
    int64_t *node, *start_ns, *ready_ns, *bytes;
    int32_t *transfers, *remote, *comm_shape;
    _Bool *root, *asynchronous, *progressed, *overlapped, *unknown_wait;
};

/* The values of a keyed table, with a row for each rank and key. */
struct series {
    int64_t rank, key, first_row;
    double per_amount; /* scales its amounts to about GV_WHOLE */
    int64_t count, amount, time_ns, off_ns, preempted_ns, seen, judged, span_ns[GV_MODES];
    uint32_t level_sums[64]; /* a ring of the running sum of its segments' levels */
};

struct cell {
    int64_t place; /* the series times GV_MODES plus the mode, above 32 bits of the bin */
    int64_t count, amount, time_ns, off_ns;
};

/* `room` is more than the axis has bins, and `latest` comes as zeros, one for each series and mode. */
struct cell_sums {
    int64_t count, room;
    struct cell *cells;
    int32_t *latest;
};

struct cells {
    int64_t rows;
    int32_t *series, *bin;
    float *count, *amount, *time_ns, *off_ns;
};

void gv_comm_work(const struct completions *calls, const _Bool *scored_nodes, _Bool score_async, int64_t latency_bytes,
                  int64_t *from_ns, int64_t *fields, double *amount, _Bool *unscored);
int64_t gv_find_series(struct keyed *table, const struct work *work, const int64_t *node_keys, int64_t category,
                       int32_t *series, int64_t from);
void gv_find_modes(struct keyed *table, const struct work *work, const int32_t *series, int32_t *waiting,
                   int8_t *modes);
int64_t gv_sum_cells(struct keyed *table, const struct work *work, const int32_t *series, const int8_t *modes,
                     const struct axis *axis, struct keyed *durations, struct cell_sums *sums, int64_t from);
int64_t gv_merge_cells(const struct cell *cells, int64_t rows, int64_t *starts, int64_t kinds, struct cell *merged);
int64_t gv_unpack_cells(const struct keyed *table, const struct cell *cells, int64_t rows, int64_t shift,
                        const int64_t *bins, int64_t *kinds, struct cells *result);

/* passes.c */

#define GV_PLACE_NODE_BITS 32

struct kept_passes {
    int64_t rows;
    int64_t *place, *ordinal, *time_ns, *since_ns, *earlier_since_ns, *row;
};

int64_t gv_note_passes(struct keyed *places, const int64_t *previous, const int64_t *node, const int64_t *time_ns,
                       const int64_t *counts, int64_t rows, int64_t most_kept, struct kept_passes *kept, int64_t from);

/* search.c */

void gv_partition(const float *values, const float *exposures, int64_t rows, int64_t length, double bar, _Bool *cuts,
                  double *scratch);

/* path.c */

/* From `from_ns` until `ready_ns`, `rank` waited for `late_rank`. */
struct hops {
    int64_t rows;
    int32_t *rank, *late_rank;
    int64_t *from_ns, *ready_ns;
};

int64_t gv_walk_path(const struct hops *hops, const int64_t *first, int64_t *stop, int64_t rank, int64_t start_ns,
                     int64_t end_ns, struct bookings *path);
int64_t gv_list_hops(const struct waiting_calls *calls, struct hops *hops, int64_t *rows);
int64_t gv_list_overtaken(const struct transfers *transfers, const struct peers *peers, int64_t *rows, _Bool *of_call);

/* secrets.c */

void gv_mask_secrets(const char *previous, const char *word, char *out);
void gv_drop_value(const char *const *words, int count, int index, char *out);
void gv_mask_file_name(char *name, size_t size);

/* paces.c */

struct owners {
    int64_t count, bins;
    int64_t *first_series, *series; /* each owner's series, one owner after another */
    int64_t *first_cell;            /* by series, as is the next */
    double *off_share;
    double *readings; /* scratch: four for each cell of the largest owner */
    int64_t *starts;  /* scratch: one more than there are bins */
};

struct paces {
    int64_t rows;
    double *pace, *median_pace, *count, *amount, *time_ns, *life_bins, *steps, *readings;
};

void gv_count_modes(const struct cells *cells, const struct owners *owners, const int64_t *modes, int64_t stretches,
                    double *counts, double *times_ns);
void gv_sum_windows(const struct cells *cells, const struct owners *owners, int64_t most_windows, double *counts,
                    double *times_ns);
void gv_find_paces(const struct cells *cells, const struct owners *owners, int64_t fewest, double quantile,
                   _Bool with_scatter, struct paces *paces);
void gv_add_to_grid(const struct cells *cells, const int64_t *first_cell, int64_t series, const float *values,
                    const int64_t *rows, const double *factors, int64_t bins, float *grid);
