/* The trace format, defined once: the tracer includes this file and Python parses it with cffi.
 * It has no includes or conditionals; include <stdint.h> first. docs/format.md explains it.
 *
 * A process appends to one file: a file header, then chunks. All numbers are little-endian,
 * checksums are zlib's CRC-32, and times are nanoseconds on the process's monotonic clock. */
#pragma once

#define GV_FORMAT_VERSION 3
#define GV_FILE_MAGIC 0x0a54505241564789 /* "\x89GVARPT\n" */
#define GV_CHUNK_MAGIC 0x4b4e4843        /* "CHNK" */

#define GV_MAX_CHUNK_BYTES 67108864
#define GV_MAX_TABLE_ROWS 1048576
#define GV_MAX_NAME_BYTES 4096
#define GV_MAX_COUNTERS 8
#define GV_MAX_RANKS 1048576
#define GV_COUNTED_COMMS 1024 /* a part of --keep-last says how many collectives these had before it */

struct gv_file_header {
    uint64_t magic;
    uint32_t version;
    uint32_t header_crc; /* of the bytes before it */
};

enum gv_chunk_kind {
    GV_CHUNK_DEFINITIONS = 1, /* JSON lines; written before any chunk that uses them */
    GV_CHUNK_STATUS = 2,      /* one JSON object; the file's last one counts */
    GV_CHUNK_HOST = 3,        /* one thread's tables: calls, operations, samples, counters */
    GV_CHUNK_DEVICE = 4,      /* tables: device, device_samples */
    GV_CHUNK_EVIDENCE = 5,    /* since version 2: thread_samples and the tables after it */
    /* Since version 3, a thinned process writes these in place of host chunks and device rows. */
    GV_CHUNK_SUMS = 6,        /* tables: slices, passes, totals. They account for every call. */
    GV_CHUNK_HOST_WINDOW = 7, /* like a host chunk, but its calls are in the sums too, and need not follow the last */
    GV_CHUNK_DEVICE_WINDOW = 8
};

enum gv_encoding {
    GV_ENCODING_JSON = 1,
    GV_ENCODING_COLUMNS = 2
};

/* A chunk decodes without its neighbours, so that a damaged one costs only itself. */
struct gv_chunk_header {
    uint32_t magic;
    uint16_t kind;
    uint16_t encoding;
    uint32_t payload_bytes;
    uint32_t payload_crc;
    uint32_t thread;         /* host: numbered from 0 within the process, never reused */
    uint32_t rows;           /* rows of the calls or device table; evidence: of all its tables */
    int64_t begin_ns;        /* host: when the previous call returned, else the first call's entry;
                                device, evidence: the earliest time in the chunk; JSON: when written */
    int64_t end_ns;          /* the latest time in the chunk */
    int64_t first_operation; /* host: how many operations this thread wrote before */
    uint32_t previous_node;  /* host: the previous call's node, or 0 at the thread's start */
    uint32_t header_crc;     /* of the bytes before it */
};

/* GV_ENCODING_COLUMNS: tables, one after another; empty ones may be left out. A table is its header
 * and then its columns, in the order of its struct below. Readers skip tables and trailing columns
 * that they do not know, and read missing trailing columns as 0. */
struct gv_table_header {
    uint16_t table;
    uint16_t columns;
    uint32_t rows;
};

/* A column is its header, `rows` unsigned numbers of `width` bytes to add to `base` (modulo 2^64),
 * then `exceptions` uint32 row indices and as many int64 values, which replace those rows. With
 * `delta`, the column is the running sum of the result. */
struct gv_column_header {
    int64_t base;
    uint32_t exceptions;
    uint16_t width; /* 0 to 8 */
    uint16_t delta;
};

/* Since version 3, a table with GV_CODED added to its `columns` has instead a uint32 count of bytes, and in those a
 * stream of bits, lowest first. A column there is the bits `delta` and `constant`; with `delta`, its first value, signed;
 * `base`, signed; and unless it is constant, an order and each further row's code, to add to `base` as above.
 *   The code of order k: as many zeros as the number has bits beyond k, a one, and the number's k or more bits. It
 *                        leaves out the top one if there are more than k.
 *   A signed number:     0, -1, 1, -2, ... count as 0, 1, 2, 3, ...: the code of its length, and its bits but the top one. */
#define GV_CODED 0x8000
#define GV_ORDER_BITS 6
#define GV_LENGTH_ORDER 2

enum gv_table {
    GV_TABLE_CALLS = 1,
    GV_TABLE_OPERATIONS = 2,
    GV_TABLE_SAMPLES = 3,
    GV_TABLE_COUNTERS = 4,
    GV_TABLE_DEVICE = 5,
    GV_TABLE_DEVICE_SAMPLES = 6,
    GV_TABLE_THREAD_SAMPLES = 7,
    GV_TABLE_PROCESS_SAMPLES = 8,
    GV_TABLE_INTRUDERS = 9,
    GV_TABLE_ACTIVITIES = 10,
    GV_TABLE_STACK_SAMPLES = 11,
    GV_TABLE_CONNECTIONS = 13,
    GV_TABLE_PORTS = 14,
    GV_TABLE_SLICES = 15,
    GV_TABLE_PASSES = 16,
    GV_TABLE_TOTALS = 17,
};

/* What a node of the graph is. A node is one function, called from one site, in one region. */
enum gv_kind {
    GV_KIND_COMM = 1,   /* moves data, starts or completes requests */
    GV_KIND_IO = 2,     /* reads or writes a file */
    GV_KIND_POLL = 3,   /* a run of failed polls, or a probe: waiting for what the next call completes */
    GV_KIND_WAIT = 4,   /* waits for something that has no operation: the device, a window epoch */
    GV_KIND_SETUP = 5,  /* MPI_Init, creating a communicator, opening a file, ... */
    GV_KIND_REGION = 6, /* the begin or the end of a region */
    GV_KIND_LAUNCH = 7, /* hands work to the device: a kernel, a copy, a graph, an NCCL call */
    GV_KIND_LOST = 8,   /* spans calls that could not be recorded; its operations count them */
    GV_KIND_KERNEL = 9, /* this one and the rest are device nodes */
    GV_KIND_COPY = 10,
    GV_KIND_MEMSET = 11,
    GV_KIND_COMM_KERNEL = 12
};

/* One call, and the internal segment before it. Calls of one thread never overlap. */
struct gv_calls {
    int64_t gap_ns; /* since the previous call returned */
    int64_t duration_ns;
    int64_t node;
    int64_t operations; /* how many rows of the operations table, in order, are this call's */
    int64_t work;       /* stated by the innermost region around the gap that states any, or 0 */
};

enum gv_role {
    GV_ROLE_SEND = 1, /* these four begin and end within their call */
    GV_ROLE_RECEIVE = 2,
    GV_ROLE_COLLECTIVE = 3, /* every member records one, in the same order; peer is the root */
    GV_ROLE_OTHER = 4,      /* bytes that no peer's call matches: one-sided, file, device copy */
    GV_ROLE_POST_SEND = 5,  /* the same four, begun as a request or by starting a persistent one */
    GV_ROLE_POST_RECEIVE = 6,
    GV_ROLE_POST_COLLECTIVE = 7,
    GV_ROLE_POST_OTHER = 8,
    GV_ROLE_COMPLETE = 9,   /* ends a posted operation; a receive has its true peer, tag and bytes */
    GV_ROLE_FREED = 10,     /* the program let go of it, and it goes on unobserved */
    GV_ROLE_CANCELLED = 11, /* it never took place */
    GV_ROLE_POLLS = 12,     /* `tag` failed polls of node `peer`, with `bytes` ns inside them */
    GV_ROLE_LOST = 13,      /* `tag` calls are missing; `peer` is GV_ALL_COUNTED if the next three tell all their transfers */
    GV_ROLE_SKIPPED_SEND = 14, /* since version 3: the missing calls began `bytes` transfers on this channel */
    GV_ROLE_SKIPPED_RECEIVE = 15,
    GV_ROLE_SKIPPED_COLLECTIVE = 16
};

#define GV_ALL_COUNTED 1
/* Of a tag, these tell channels apart. Tags that count the steps would otherwise make a channel of every message. */
#define GV_TAG_BITS 12

#define GV_PEER_NONE -1 /* no root, MPI_PROC_NULL, or a process outside this job */
#define GV_PEER_ANY -2  /* a wildcard that has not matched yet */
#define GV_TAG_ANY -1

/* Fields that a role does not use are never read, so a writer may repeat the row above. */
struct gv_operations {
    int64_t role;
    int64_t comm; /* a communicator's id in this file, or 0; ends of requests do not use it */
    int64_t peer; /* a rank of the whole job */
    int64_t tag;  /* of a launch: the correlation id */
    int64_t bytes;
    int64_t request_back;   /* ends of requests: this operation's number minus the posted one's ... */
    int64_t request_thread; /* ... and the posting thread minus this one. Each thread counts its own. */
    int64_t ordinal;        /* in a window: its place among the transfers of its channel, from 1; or -1 if unknown */
};

/* The scheduler's view of a thread since its previous sample. One is due at the first entry or
 * return after a few ms, so a long segment always ends with one. */
struct gv_samples {
    int64_t boundary; /* twice the call's row in this chunk, plus 1 at its return */
    int64_t span_ns;
    int64_t cpu_ns;
    int64_t queue_ns; /* runnable, but waiting for a core; -1 where the kernel does not tell */
    int64_t sleeps;   /* voluntary context switches */
    int64_t minor_faults;
    int64_t major_faults;
    int64_t cpu;
    /* How long two fixed loops took on this thread, with this sample; 0 if they did not run. */
    int64_t reference_ps; /* independent operations: slowed by the clock and by the core's other hardware thread */
    int64_t chain_ps;     /* dependent operations: slowed by the clock alone */
    int64_t memory_ps;    /* how long one load from main memory took, or 0: slowed by the traffic of all cores */
};

/* What the counters counted in the gap before a call. Not every gap has a row. */
struct gv_counters {
    int64_t call; /* its row in this chunk */
    int64_t value[GV_MAX_COUNTERS];
};

/* What may have kept a launched operation from starting while its process's other operations left the GPU idle. */
enum gv_stream_state {
    GV_STREAM_UNKNOWN = 0, /* the source cannot tell */
    GV_STREAM_FREE = 1,    /* nothing that the program asked for */
    GV_STREAM_WAITED = 2,  /* its stream first waited for an event, a value in memory or a host function */
    GV_STREAM_GRAPH = 3    /* a node of a graph that has no such waits; the graph's start may take any time */
};

/* One kernel, copy or memset. Rows are in no particular order. */
struct gv_device {
    int64_t start_ns;
    int64_t duration_ns;
    int64_t node;
    int64_t device; /* a device's id in this file */
    int64_t stream;
    int64_t correlation;
    int64_t launch_node;     /* the host call that launched it, or 0 with both times unused */
    int64_t launch_enter_ns; /* start_ns minus that call's entry */
    int64_t launch_exit_ns;  /* start_ns minus its return; negative if it returned later */
    int64_t bytes;
    int64_t grid[3]; /* in blocks; 0 if unknown */
    int64_t block[3];
    int64_t parameters; /* the critical parameters' bytes, hashed if over 8; else 0 */
    int64_t role;       /* communication kernels: send, receive or collective; else 0 */
    int64_t comm;
    int64_t peer;
    int64_t grouped; /* 1 in further rows of the same kernel, one per further call of its group */
    int64_t stream_state;
    int64_t ordinal; /* as in gv_operations */
};

struct gv_device_samples {
    int64_t time_ns;
    int64_t device;
    int64_t core_mhz;
    int64_t memory_mhz;
    int64_t throttle_reasons; /* NVML's bit mask */
};

/* The tables of an evidence chunk. A row describes the `span_ns` that end at `time_ns`, and -1 means unknown.
 * The process's `evidence` says what was watched, and so whether a missing row means that nothing happened. */

/* Every thread of the program that ran or waited for a core. Those that ended unseen share a row with tid 0. */
struct gv_thread_samples {
    int64_t time_ns;
    int64_t span_ns;
    int64_t tid;
    int64_t thread; /* as in host chunks, or -1 if it has made no traced call */
    int64_t cpu_ns;
    int64_t queue_ns; /* the kernel counts a wait when it ends, so this may reach back beyond the span */
    int64_t cpu;      /* the core that it last ran on */
    int64_t allowed;  /* how many cores it may use */
    int64_t major_faults;
    int64_t label;        /* the thread's name, or 0 */
    int64_t reference_ps; /* the reference loop on its core, where it was busy and took no sample itself; or 0 */
};

struct gv_process_samples {
    int64_t time_ns;
    int64_t span_ns;
    int64_t throttled_ns; /* wall time, by the quota of its cgroup or of one above that; summed over cores before format 3 */
    int64_t steal_ns;     /* these two are the most among the cores that its busy threads ran on */
    int64_t interrupt_ns;
    int64_t stopped_ns;     /* the whole process stood still, as under SIGSTOP or in a freezer */
    int64_t resident_bytes; /* at `time_ns` */
    int64_t major_faults;
    int64_t read_bytes;       /* from storage */
    int64_t reference_ps;     /* the slowest among its threads' rows, where no thread took a sample; or 0 */
    int64_t swapped_bytes;    /* at `time_ns`; without any, major faults read a file */
    int64_t quota_millicores; /* the tightest quota, or 0 if none is known */
};

/* Another process that ran on a core for which a thread waited. Several processes of a host may report the same. */
struct gv_intruders {
    int64_t time_ns;
    int64_t span_ns;
    int64_t cpu;
    int64_t task; /* a task's id in this file */
    int64_t cpu_ns;
};

enum gv_whose {
    GV_WHOSE_MAIN = 1,   /* the process's first thread */
    GV_WHOSE_THREAD = 2, /* any other of its threads */
    GV_WHOSE_WORKER = 3  /* the first thread of a child that runs the same Python, such as a loader's worker */
};

/* Where a thread was at `time_ns`. Since version 3. */
struct gv_stack_samples {
    int64_t time_ns;
    int64_t span_ns; /* the time that the sample stands for: CPU time, or else time spent blocked */
    int64_t stack;   /* a stack's id in this file */
    int64_t tid;
    int64_t whose;
    int64_t blocked; /* 1 if the thread slept in the kernel */
    int64_t node;    /* the traced call that it was in, or 0 */
};

/* Since version 3, one process on each host of a job writes the next two tables. */

/* The job's TCP connections between two addresses, in a span in which they carried or held data. */
struct gv_connections {
    int64_t time_ns;
    int64_t span_ns;
    int64_t local; /* hashes of the addresses; both are 0 in the row that sums up the least busy pairs */
    int64_t remote;
    int64_t sent_bytes; /* that the other end acknowledged */
    int64_t received_bytes;
    int64_t sent_packets; /* with data */
    int64_t resent_packets; /* without those that turned out to have arrived the first time */
    int64_t queued_bytes;  /* at `time_ns`: written and not yet acknowledged, unless the receiving program is behind */
    int64_t unsent_bytes;  /* at `time_ns`: the memory of packets that TCP has passed on, and the interface has not sent */
    int64_t round_trip_ns; /* at `time_ns`: TCP's smoothed estimate, averaged by `sent_packets`; 0 without any */
    int64_t least_round_trip_ns; /* the shortest in the last five minutes */
};

enum gv_port_kind {
    GV_PORT_INTERFACE = 1, /* as in /proc/net/dev */
    GV_PORT_INFINIBAND = 2,
    GV_PORT_ROCE = 3 /* and any other RDMA port whose link layer is Ethernet */
};

/* All traffic of one network interface or RDMA port, whoever caused it, in a span in which it had any. */
struct gv_ports {
    int64_t time_ns;
    int64_t span_ns;
    int64_t label; /* its name */
    int64_t port_kind;
    int64_t sent_bytes;
    int64_t received_bytes;
    int64_t packets; /* in both directions, as are the next two */
    int64_t drops;
    int64_t errors;
    int64_t wait_ticks; /* InfiniBand's port_xmit_wait: it had data and could not send */
    int64_t link_mbit_s;
};

enum gv_activity {
    GV_ACTIVITY_FILE_READ = 1, /* the label of these five is the file's name */
    GV_ACTIVITY_FILE_WRITE = 2,
    GV_ACTIVITY_FILE_SYNC = 3,
    GV_ACTIVITY_FILE_OPEN = 4,
    GV_ACTIVITY_FILE_CLOSE = 5,
    GV_ACTIVITY_GC = 6,          /* Python's collector ran */
    GV_ACTIVITY_GIL = 7,         /* another thread held the interpreter */
    GV_ACTIVITY_DATA_LOADER = 8, /* the thread was inside a loader, for a batch */
    GV_ACTIVITY_STEP = 9,        /* one step of the main loop; never merged. Its bytes count the batch's elements. */
    GV_ACTIVITY_BLOCKED = 10     /* it slept, or waited for a lock, a pipe, a socket, a terminal or a child */
};

/* What a thread did between traced calls. Activities do not cut segments; they are in no order, and may nest. */
struct gv_activities {
    int64_t start_ns;
    int64_t duration_ns;
    int64_t busy_ns; /* the part of that spent in it: several short ones may be merged into one row */
    int64_t thread;  /* as in thread_samples */
    int64_t kind;
    int64_t label; /* a label's id in this file, or 0 */
    int64_t bytes;
    int64_t node;  /* the site, or 0 */
    int64_t calls; /* how many the row stands for */
    int64_t tid;
};

/* The tables of a sums chunk. A row describes the `span_ns` that end at `time_ns`. */

/* How a thread spent its time. A thread's slices follow each other, and a long gap or call has a slice of its own. */
struct gv_slices {
    int64_t time_ns;
    int64_t span_ns;
    int64_t thread;
    /* The time inside calls, by their kind. The rest of the span is the gaps between them. */
    int64_t comm_ns; /* with polls and waits that are not for the device */
    int64_t device_wait_ns;
    int64_t io_ns;
    int64_t setup_ns;
    int64_t lost_ns;
    int64_t pause_ns; /* the longest time from one return to the next, not counting polls, that ended in the span */
    /* The scheduler's samples that ended in the span. Time off the core is queued, asleep or stolen. */
    int64_t queue_ns; /* these three lay in gaps */
    int64_t asleep_ns;
    int64_t stolen_ns;
    int64_t queue_in_calls_ns; /* with stolen time */
    int64_t asleep_in_calls_ns;
    int64_t minor_faults;
    int64_t major_faults;
    int64_t cpu;          /* of the last sample, or -1 without any */
    int64_t reference_ps; /* the geometric mean, or 0 */
    int64_t memory_ps;    /* the same */
    int64_t sent_bytes;   /* of all transfers that began in the span, but receives */
    int64_t counted_ns;   /* the gaps that the counters counted in */
    int64_t value[GV_MAX_COUNTERS];
};

/* The passes of one thread from the call `previous` to the call `node`, since the last row of that edge. The span begins
 * with the first one's gap, and ends at the last one's return. Edges that take much time have frequent rows, and so do beats. */
struct gv_passes {
    int64_t time_ns;
    int64_t span_ns;
    int64_t thread; /* -1 for operations on the device, which `previous` launched */
    int64_t previous;
    int64_t node;
    int64_t count;
    int64_t gap_ns; /* these three are sums */
    int64_t duration_ns;
    int64_t off_ns;   /* the part of the gaps that the thread had no core */
    int64_t last_ns;  /* the duration of the last pass's call */
    int64_t beat;     /* 1 if the edge stands for one of the main thread's loops: it then has a row at each pass, or each 50 ms */
    int64_t work;     /* the sum of what regions stated */
    int64_t counted;  /* the first counter's sum over `counted_gaps` of the gaps */
    int64_t counted_gaps;
    /* Of the main thread's passes, those that came in a third of the usual time since the one before, as in a burst. */
    int64_t quick;       /* since the edge's */
    int64_t quick_calls; /* since that of `node`, along any edge */
    /* A clock that no slowdown bends: it counts the thread's calls in these rows from 1, without polls. 0 is unknown. */
    int64_t call;  /* at the last pass */
    int64_t calls; /* from the first pass to the last */
};

enum gv_total {
    GV_TOTAL_TRANSFERS = 1,  /* that `node` began, and the later call `source` waited for; or `source` is 0 */
    GV_TOTAL_POLLS = 2,      /* failed polls of `node`, less the runs of them that it began, which are passes */
    GV_TOTAL_LOST = 3,       /* calls that could not be recorded */
    GV_TOTAL_DEVICE = 4,     /* the bytes of the device operation `node`, which `source` launched */
    GV_TOTAL_COLLECTIVES = 5 /* that were begun on `comm` since the process started */
};

/* What else was counted since the last such row. */
struct gv_totals {
    int64_t time_ns;
    int64_t span_ns; /* 0 */
    int64_t kind;
    int64_t source;
    int64_t node;
    int64_t count;
    int64_t bytes;
    int64_t comm;
};
