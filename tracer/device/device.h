/* What the CUDA, HIP and NCCL sources share. Nothing here knows a vendor, blocks for long, or changes errno.
 *
 * A source starts with gv_device_start, brackets each runtime call with gv_device_enter and gv_device_leave on the
 * calling thread, and hands over finished work with gv_device_submit from any thread. The two meet by correlation id. */
#pragma once
#include "core/record.h"

/* ---- Sources (sources.c) ---- */

/* One thread of ours calls these, the first two five times a second. Any may be NULL. */
struct gv_device_source {
    /* Submits the records that the vendor's library holds. With `last`, the process is ending: submit unfinished ones
     * too. No call follows that one. */
    void (*flush)(bool last);
    void (*sample)(void); /* calls gv_device_sample */
    /* Stops or resumes the records, and the calls that gv_device_call_rests names. False if it is to be asked again. */
    bool (*rest)(bool resting);
};

/* Whether this process runs under jsirun --accl. */
bool gv_device_wanted(void);
/* Starts the flushes; the trace begins with the first call or record.
 * Call it once the vendor's runtime is loaded: the last flush is an exit handler, which then runs ahead of the
 * runtime's own. False if nothing is recorded. `source` must outlive the process. */
bool gv_device_start(const struct gv_device_source *source);
/* Flushes the source for the last time now, as when another profiler takes over. */
void gv_device_stop(const struct gv_device_source *source);
/* In place of gv_device_start: a GPU runtime is there and cannot be traced. `why` gives cause and remedy. */
void gv_device_unavailable(const char *why);

/* ---- Names (kernels.c, names.c) ---- */

struct gv_kernel;

/* By its mangled name, which is copied. Cheap for a string that it has seen at that address. Never NULL. */
struct gv_kernel *gv_kernel_named(const char *name);
/* `function` with the kernel's name as its detail, for gv_device_call. */
const struct gv_function *gv_kernel_launcher(struct gv_kernel *kernel, const struct gv_function *function);
/* The device's id in the trace; the same for the same UUID. `pci` is like "0000:3b:00.0". Any text may be NULL. */
int32_t gv_define_device(const char *uuid, const char *pci, const char *name);

/* ---- Streams that wait without a record (streams.c) ---- */

struct gv_stream {
    uintptr_t handle;  /* from gv_stream_handle, or 0 if it is not known */
    uintptr_t context; /* anything that differs between the process's GPUs */
};

/* The vendors name a default stream by 0, 1 or 2. */
#define GV_DEFAULT_STREAM 1
static inline uintptr_t gv_stream_handle(const void *stream) { return (uintptr_t)stream > 2 ? (uintptr_t)stream : GV_DEFAULT_STREAM; }

/* The stream is told to wait for something that leaves no record: a value in memory, a host function, a migration. */
void gv_stream_held(struct gv_stream stream);
/* The same, if the event may be another process's or GPU's. */
void gv_stream_awaits_event(struct gv_stream stream);
void gv_foreign_event_opened(void);
/* A graph is given a node that is no kernel, copy or memset. */
void gv_graph_may_wait(void);
/* A capture into a graph begins or ends. What is launched meanwhile may never run. */
void gv_stream_capture(bool begins);

/* ---- Calls (launches.c, parameters.c) ---- */

/* A launch's arguments, in one of the two forms that CUDA and HIP take. */
struct gv_arguments {
    void *const *pointers; /* one per parameter; or ... */
    const void *packed;    /* ... all in one buffer, which needs `layout` */
    size_t packed_bytes;
    /* Where parameter `index` of the kernel `handle` lies; false if it has none such. If this is NULL, each read is a
     * system call, so that a --kernel-params file of another build cannot crash the program. */
    bool (*layout)(const void *handle, size_t index, size_t *offset, size_t *size);
    const void *handle;
};

struct gv_device_call {
    const struct gv_function *function; /* GV_KIND_LAUNCH, GV_KIND_WAIT or GV_KIND_SETUP */
    void *return_address;               /* any frame of the call, even the runtime's; NULL: no site, and no unwinding */
    uint64_t correlation;               /* the rest is for GV_KIND_LAUNCH */
    int64_t bytes;                      /* of a copy */
    struct gv_kernel *kernel;           /* or NULL */
    struct gv_stream stream;
    bool is_graph, owes_record;         /* the second is for gv_device_count_missing */
    struct gv_arguments arguments;      /* read only if --kernel-params lists the kernel */
    uint32_t grid[3], block[3];         /* only where the vendor's record lacks them; the grid in blocks */
};

/* Calls may nest, and may come inside MPI or NCCL: only the outermost becomes a host node. The work that an MPI call
 * hands to the device is part of that call, and gets no device row. Every enter needs its leave. */
void gv_device_enter(const struct gv_device_call *call);
/* `failed_poll`: it was a query, and the answer was "not ready". */
void gv_device_leave(bool failed_poll);

/* ---- Communication that kernels carry out (operations.c) ---- */

struct gv_comm_operation {
    enum gv_role role; /* GV_ROLE_SEND, GV_ROLE_RECEIVE or GV_ROLE_COLLECTIVE */
    int32_t comm, peer;
    uint32_t node; /* of the call that asked for it, which began at the tick `enter` */
    int64_t enter, bytes;
    uintptr_t stream; /* from gv_stream_handle */
    int64_t ordinal;  /* as in gv_device; set when it is queued */
};

#define GV_MAX_GROUP_OPERATIONS 4096 /* of a larger group, the rest is left out */

enum gv_comm_outcome { GV_COMM_LAUNCHED, GV_COMM_IN_PROGRESS, GV_COMM_FAILED };

/* The status lists the communicator from now on, so that a hang shows a member which never began. */
void gv_device_comm_made(int32_t comm);
/* After gv_enter and around a call of NCCL: the kernels that this thread launches meanwhile are GV_KIND_COMM_KERNEL, and
 * get one row for each operation that they carry out. Those of a call in progress are left to NCCL's own thread. */
void gv_device_comm_begin(const struct gv_comm_operation *operations, size_t count);
void gv_device_comm_end(enum gv_comm_outcome outcome);

/* These are for what NCCL tells its profiler plugin. The next kernel of the operation's communicator carries it out.
 * The peer may be GV_PEER_ANY, and be given later with the number that this returns. */
uint64_t gv_device_comm_enqueue(const struct gv_comm_operation *operation);
void gv_device_comm_peer(uint64_t number, int32_t peer);
/* Around the launch of one kernel of the communicator. */
void gv_device_comm_launching(int32_t comm);
void gv_device_comm_launched(void);

/* ---- Finished work (records.c) ---- */

enum gv_direction { GV_COPY_OTHER, GV_COPY_HTOD, GV_COPY_DTOH, GV_COPY_DTOD, GV_COPY_HTOH, GV_COPY_PTOP };
/* Of the host's side of a copy; GV_MEMORY_UNKNOWN where there is none. */
enum gv_memory { GV_MEMORY_UNKNOWN, GV_MEMORY_PAGEABLE, GV_MEMORY_PINNED, GV_MEMORY_MANAGED };

struct gv_device_record {
    enum gv_kind kind;        /* GV_KIND_KERNEL, GV_KIND_COPY or GV_KIND_MEMSET */
    int64_t start_ns, end_ns; /* CLOCK_MONOTONIC; a record with a 0 here is counted as unfinished */
    uint64_t correlation;     /* all operations of a graph have its launch's */
    int32_t device;           /* from gv_define_device */
    int64_t stream;
    struct gv_kernel *kernel;   /* NULL: the launch's */
    uint32_t grid[3], block[3]; /* zeros: the launch's */
    int64_t bytes;              /* 0: the launch's */
    enum gv_direction direction;
    enum gv_memory memory;
};

/* Joins the record with its launch, if that is among the last 131,072. */
void gv_device_submit(const struct gv_device_record *record);
/* Counts records that the vendor's library dropped. */
void gv_device_lost(uint64_t count);
/* For a library that drops records and does not say so: counts the launched kernels whose record is overdue. Call it
 * after each flush. */
void gv_device_count_missing(bool last);
/* `throttle_reasons` is NVML's bit mask. */
void gv_device_sample(int32_t device, int64_t core_mhz, int64_t memory_mhz, uint64_t throttle_reasons);
