"""Per cause, and per wording of it: what happened, and the next step. {who} is the ranks, and {at} their code."""

_SHARED = "{who} shared {its} core{s} with another process."
_MEMORY = "{who} {was} held up by memory{at}."
_TELL = "Trace with `--pmu`, or state the work in a region, to tell more work from a slower machine."
_UNKNOWN = "{who} needed more time{at}. The cause is unknown."
_LOADER = "{who} waited for {its} data loader{at}."
_GREW = "Look at what grew in the code named here: the input, a data structure, or the number of iterations."
_BALANCE = "Spread the work evenly over the ranks: by a load balancer, another decomposition, or equal batches."

WORDS = {
    ("cpu_contention", ""): (
        _SHARED,
        "Find what else ran there (`top`, the node's process accounting), and give each rank a core of its own.",
    ),
    ("cpu_contention", "named"): (_SHARED, "Stop {named}, or move {them} off {where}."),
    ("cpu_contention", "children"): (_SHARED, "The job itself started {named}. Give it a core other than {where}."),
    ("cpu_contention", "watcher"): (_SHARED, "Start the watcher before the job, or on another host."),
    ("cpu_contention", "unseen"): (
        "{who} had to wait for a core.",
        "Look for another process there (`top`), a container's CPU quota, and more threads than cores.",
    ),
    ("cpu_contention", "hypervisor"): (
        "{who} lost {its} core{s} to the hypervisor.",
        "Use a machine or instance type with dedicated cores.",
    ),
    ("cpu_contention", "interrupts"): (
        "{who} lost {its} core{s} to interrupts.",
        "Find the device in /proc/interrupts, and steer its interrupts to a core without a rank.",
    ),
    ("cpu_contention", "taken"): (
        "{who} lost {its} core{s} to a hypervisor or to interrupts.",
        "Check the steal and interrupt time of that host (`mpstat -P ALL`).",
    ),
    ("cpu_quota", ""): (
        "{who} ran out of CPU quota.",
        "Raise the container's or cgroup's CPU limit (cpu.max) to a core for each thread, or start fewer.",
    ),
    ("oversubscribed", ""): (
        "{who} shared a core with another of the job's ranks.",
        "Bind each rank to its own core (`mpirun --bind-to core`, `srun --cpu-bind=cores`), or start fewer.",
    ),
    ("oversubscribed", "threads"): (
        "{who} ran {threads} threads on {allowed} allowed core{allowed_s}.",
        "Bind each rank to {threads} cores (`mpirun --map-by slot:PE={threads}`, `srun -c {threads}`), "
        "or set `OMP_NUM_THREADS={allowed}`.",
    ),
    ("oversubscribed", "bound"): (
        "{who} ran several of {its} own threads on one core.",
        "Check the threads' binding (`OMP_PROC_BIND`, `OMP_PLACES`), and give each busy thread a core.",
    ),
    ("oversubscribed", "helpers"): (
        "{who} shared {its} core{s} with {its} own helper threads.",
        "Allow each rank one more core than it has busy threads.",
    ),
    ("cpu_slow", ""): (
        "{who} had a slower core.",
        "Check the core's clock, and what runs on its other hardware thread or shares its caches; "
        "run `gvarp probe` there.",
    ),
    ("blocked", ""): (
        "{who} slept{at}.",
        "Look in the code named here for a lock, a sleep, a socket or a starved input queue.",
    ),
    ("blocked", "sleep"): ("{who} slept{at}.", "Shorten or remove that sleep, or move it to another thread."),
    ("blocked", "socket"): (
        "{who} waited for a socket{at}.",
        "Check the service at its other end, or talk to that from a background thread.",
    ),
    ("blocked", "pipe"): ("{who} waited for input from a pipe{at}.", "Check the process that writes into that pipe."),
    ("blocked", "output"): (
        "{who} waited for the reader of a pipe or terminal{at}.",
        "Print less, or write to a file. Whatever reads that output did not keep up.",
    ),
    ("blocked", "stopped"): (
        "{who} {was} stopped.",
        "Find what sent SIGSTOP or froze its cgroup: a debugger, the batch system, or a paused container.",
    ),
    ("blocked", "in_calls"): (
        "{who} stood still inside a call.",
        "Find what stopped the process: SIGSTOP, a debugger, a frozen cgroup, or swapping.",
    ),
    ("memory", ""): (
        _MEMORY,
        "Check the node for memory pressure and other memory-bound processes, and the code for allocations.",
    ),
    ("memory", "traffic"): (
        "{who} had to share the memory's bandwidth.",
        "Find the other memory-bound process on that host, or ask for whole nodes (`--exclusive`).",
    ),
    ("memory", "allocator"): (
        "{who} kept freeing memory and allocating it again{at}.",
        "Keep the buffer for the next step, or let the allocator keep it: for glibc, raise `MALLOC_MMAP_THRESHOLD_` "
        "and `MALLOC_TRIM_THRESHOLD_`, or set `MALLOC_MMAP_MAX_=0`.",
    ),
    ("memory", "swap"): (_MEMORY, "The process was partly swapped out. Give it more memory, or run less on the node."),
    ("memory", "file"): (
        "{who} waited for pages of a file from disk{at}.",
        "Keep the mapped file in memory: read it ahead, put it on faster storage, or leave the page cache more room.",
    ),
    # The advice for a link depends on what its counters showed, and comes with the evidence.
    ("network", "out"): ("The network link of {hosts} sent slowly{why}.", ""),
    ("network", "in"): ("The network link of {hosts} received slowly{why}.", ""),
    ("network", "both"): ("The network link of {hosts} was slow{why}.", ""),
    ("network", "between"): ("The network link of {hosts}, or the way between them, was slow{why}.", ""),
    ("mpi_matching", ""): (
        "{who} searched a long queue of unexpected messages{at}.",
        "Receive the messages in the order in which they are sent, post the receives first, or send fewer and larger.",
    ),
    ("mpi_progress", ""): (
        "{who} did not call MPI while {its} message was under way, so the transfer stood still.",
        "Call MPI_Test now and then during the computation, or turn on the library's asynchronous progress.",
    ),
    ("io", ""): (
        "{who} waited for the file system.",
        "Check the file system's load at that time, and the file's striping.",
    ),
    ("io", "files"): (
        "{who} {was} {verb} {file}{at}.",
        "Check that file system's load. Use the file less often, from a background thread, or on faster storage.",
    ),
    ("gc", ""): (
        "{who} paused for Python's garbage collector{at}.",
        "Call `gc.freeze()` after the set-up; or `gc.disable()`, and `gc.collect()` on all ranks in the same step.",
    ),
    ("gil", ""): (
        "{who} waited for Python's interpreter lock, which {holder} held.",
        "Move that thread's work to another process, or into code that releases the interpreter lock.",
    ),
    ("data_loader", ""): (_LOADER, "Give the loader more workers or prefetching, or put the data on faster storage."),
    ("data_loader", "code"): (
        _LOADER,
        "Speed up the function named here, or give the loader more workers.",
    ),
    ("data_loader", "cores"): (
        _LOADER + " The loader's workers had too few cores.",
        "Make the workers' function named here cheaper, or allow the job more cores. More workers would not help.",
    ),
    ("compilation", ""): (
        "{who} compiled code{at}.",
        "Keep the shapes and constants fixed by padding, or compile for dynamic shapes "
        "(`torch.compile(dynamic=True)`). `TORCH_LOGS=recompiles` and `JAX_LOG_COMPILES=1` say what changed.",
    ),
    ("autotuning", ""): (
        "{who} tried algorithms for new shapes{at}.",
        "Keep the inputs' shapes fixed, or turn tuning off (`torch.backends.cudnn.benchmark = False`).",
    ),
    ("gpu_allocator", ""): (
        "{who} allocated and freed GPU memory{at}.",
        "Keep the buffers, and do not call `empty_cache()` in the loop. If memory is short or sizes change, "
        "try `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`.",
    ),
    ("gpu_sync", ""): (
        "{who} kept waiting for the GPU{at}, which then stood idle.",
        "Read results back less often: collect them on the GPU, and call `.item()` or synchronise once a step.",
    ),
    ("gpu_contention", ""): (
        "{who} shared {its} GPU{s} with another process.",
        "Find the other process with `nvidia-smi` or `rocm-smi`, and reserve the GPU for the job.",
    ),
    ("gpu_slow", ""): (
        "{who} had a slower GPU.",
        "Check its clocks, power cap and cooling, and whether another process uses it; run `gvarp probe` there.",
    ),
    ("shared_gpu", ""): (
        "{who} took turns on one GPU.",
        "Give each rank its own GPU: set `CUDA_VISIBLE_DEVICES` or `ROCR_VISIBLE_DEVICES` from the local rank.",
    ),
    ("transfer", ""): (
        "{who} had a busy or slow path between host and GPU.",
        "Look for another process that copies to that GPU, and check the PCIe link's width and NUMA node.",
    ),
    ("transfer", "pageable"): (
        "{who} copied between the GPU and pageable memory{at}.",
        "Copy from pinned memory (`pin_memory=True`, cudaMallocHost), which is faster and lets the host go on.",
    ),
    ("more_work", ""): ("{who} had more work{at}.", _GREW),
    ("more_work", "output"): (
        "{who} had more work{at}, and wrote {written} more output.",
        "Write less often, or in a binary format.",
    ),
    ("more_work", "iterations"): (
        "The loop {loop} made {iterations} iterations in a step, in place of {usual}.",
        "Find why it needs more: a tolerance, a preconditioner, the time step, or the problem itself.",
    ),
    ("imbalance", ""): ("{who} had more work than the others, who waited.", _BALANCE),
    ("imbalance", "changing"): ("The ranks waited for one another, and the slowest changed all the time.", _BALANCE),
    ("dependency", ""): (
        "The ranks worked one after another, so balancing would gain nothing.",
        "Let the ranks work at the same time: pass on partial results sooner, in smaller pieces or more micro-batches.",
    ),
    ("unknown", ""): (_UNKNOWN, f"{_TELL} Run `gvarp probe` there."),
    ("unknown", "on_core"): ("{who} had more work or a slower machine{at}.", f"{_TELL} Run `gvarp probe` there."),
    ("unknown", "alike"): (
        "{who} ran all {its} code more slowly. The cause is unknown.",
        f"Look for another process's traffic in that host's caches and memory. {_TELL}",
    ),
    ("unknown", "threads"): (
        "{who} waited for {its} own threads{at}.",
        "Look at what those threads do in stacks.folded, and at how the work is shared among them.",
    ),
    ("unknown", "transfers"): (
        "{who} took longer to communicate. The cause is unknown.",
        "Look for traffic in that host's memory, and for ranks that lack a core.",
    ),
    ("unknown", "kernels"): (
        "{who} had longer kernels, from more work or a slower GPU.",
        "Compare the inputs' sizes. Trace with `--kernel-params` to tell more work from a slower GPU.",
    ),
}

# For a lesser cause at the same time.
ALSO = {
    "cpu_contention": "{It} also had to wait for a core.",
    "cpu_quota": "{Its} CPU quota ran out too.",
    "oversubscribed": "The job's own threads shared a core too.",
    "cpu_slow": "The core{s} also ran more slowly.",
    "blocked": "{It} also slept.",
    "memory": "Memory held {it} up too.",
    "io": "File calls held {it} up too.",
    "gc": "Python's garbage collector ran too.",
    "gil": "Another thread also held Python's interpreter.",
    "data_loader": "{It} also waited for {its} data loader.",
    "more_work": "{It} also had more work.",
}

EXPECTED = {
    "start-up": "The start-up, up to the first steps of usual length, took {cost}.",
    "first compilation": "Compiling for the first steps took {cost}.",
    "shut-down": "After its steps, the job took {cost} more to end.",
    "output": "Output that the other steps do not write took {cost}.",
    "regular output": "Regular output took {cost}.",
    "regular longer steps": "Some steps are longer at regular intervals, by {cost} in all.",
    "helper threads on its core": "A library's helper threads took the ranks' cores for {cost}.",
}
