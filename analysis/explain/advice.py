"""Per cause, and per wording of it: what happened, and the next step."""

_FIND_IT = "Find what else ran there (`top`, the node's process accounting), and give each rank a core of its own."
_SHARED = "Another process shared {its} core{s}."
_MEMORY = "Memory held {it} up."
_TELL = "Trace with --pmu, or state the work in a region, to tell more work from a slower machine."

WORDS = {
    ("cpu_contention", ""): (_SHARED, _FIND_IT),
    ("cpu_contention", "named"): (_SHARED, "Stop {named}, or move it off {where}."),
    ("cpu_contention", "children"): (_SHARED, "The job itself started {named}. Give it a core other than {where}."),
    ("cpu_contention", "unseen"): (
        "{It} had to wait for a core.",
        "Look for another process there (`top`), a container's CPU quota, and more threads than cores.",
    ),
    ("cpu_contention", "hypervisor"): (
        "The hypervisor took {its} core{s}.",
        "Use a machine or instance type with dedicated cores.",
    ),
    ("cpu_contention", "interrupts"): (
        "Interrupts took {its} core{s}.",
        "Find the device in /proc/interrupts, and steer its interrupts to a core without a rank.",
    ),
    ("cpu_contention", "taken"): (
        "A hypervisor or interrupts took {its} core{s}.",
        "Check the steal and interrupt time of that host (`mpstat -P ALL`).",
    ),
    ("cpu_quota", ""): (
        "{Its} CPU quota ran out.",
        "Raise the container's or cgroup's CPU limit (cpu.max) to a core for each thread, or start fewer.",
    ),
    ("oversubscribed", ""): (
        "The job's own ranks shared a core.",
        "Bind each rank to its own core (`mpirun --bind-to core`, `srun --cpu-bind=cores`), or start fewer.",
    ),
    ("oversubscribed", "threads"): (
        "{threads} of {its} own threads shared {allowed} allowed core{allowed_s}.",
        "Bind each rank to {threads} cores (`mpirun --map-by slot:PE={threads}`, `srun -c {threads}`), "
        "or set OMP_NUM_THREADS={allowed}.",
    ),
    ("oversubscribed", "bound"): (
        "{Its} own threads shared a core.",
        "Check the threads' binding (OMP_PROC_BIND, OMP_PLACES), and give each busy thread a core.",
    ),
    ("cpu_slow", ""): (
        "The core{s} ran, but got less done.",
        "Check the core's clock, and what runs on its other hardware thread or shares its caches; "
        "run `gvarp probe` there.",
    ),
    ("blocked", ""): (
        "{It} slept outside any traced call.",
        "Look in the code named here for a lock, a sleep, a socket or a starved input queue.",
    ),
    ("blocked", "stopped"): (
        "The process was stopped.",
        "Find what sent SIGSTOP or froze its cgroup: a debugger, the batch system, or a paused container.",
    ),
    ("blocked", "in_calls"): (
        "{It} stood still inside a call.",
        "Find what stopped the process: SIGSTOP, a debugger, a frozen cgroup, or swapping.",
    ),
    ("blocked", "threads"): (
        "{It} waited for {its} own threads.",
        "Check how the work is shared among the threads, and whether their cores are equally fast.",
    ),
    ("memory", ""): (
        _MEMORY,
        "Check the node for memory pressure and other memory-bound processes, and the code for allocations.",
    ),
    ("memory", "swap"): (_MEMORY, "The process was partly swapped out. Give it more memory, or run less on the node."),
    ("memory", "file"): (
        "{Its} page faults read a file from disk.",
        "Keep the mapped file in memory: read it ahead, put it on faster storage, or leave the page cache more room.",
    ),
    ("network", ""): (
        "The network was slow.",
        "Check these hosts' links for errors and other traffic, and confirm with `gvarp probe`.",
    ),
    ("io", ""): ("The file system was slow.", "Check the file system's load at that time, and the file's striping."),
    ("io", "files"): (
        "{It} {was} {verb} {file}.",
        "Check that file system's load. Use the file less often, from a background thread, or on faster storage.",
    ),
    ("gc", ""): (
        "Python's garbage collector ran.",
        "Call `gc.freeze()` after the set-up; or `gc.disable()`, and `gc.collect()` on all ranks in the same step.",
    ),
    ("gil", ""): (
        "{holder} held Python's interpreter.",
        "Move that thread's work to another process, or into code that releases the interpreter lock.",
    ),
    ("data_loader", ""): (
        "{It} waited for {its} data loader.",
        "Give the loader more workers or prefetching, or put the data on faster storage.",
    ),
    ("gpu_contention", ""): (
        "Another process shared {its} GPU{s}.",
        "Find the other process with `nvidia-smi` or `rocm-smi`, and reserve the GPU for the job.",
    ),
    ("gpu_slow", ""): (
        "The GPU itself was slow.",
        "Check its clocks, power cap and cooling, and whether another process uses it; run `gvarp probe` there.",
    ),
    ("shared_gpu", ""): (
        "They took turns on one GPU.",
        "Give each rank its own GPU: set CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES from the rank within the node.",
    ),
    ("transfer", ""): (
        "The path between host and GPU was busy or slow.",
        "Look for another process that copies to that GPU, and check the PCIe link's width and NUMA node.",
    ),
    ("more_work", ""): (
        "{It} had more work.",
        "Look at what grew in the code named here: the input, a data structure, or the number of iterations.",
    ),
    ("imbalance", ""): (
        "",
        "Spread the work evenly over the ranks: by a load balancer, another decomposition, or equal batches.",
    ),
    ("unknown", ""): ("The cause is unknown.", f"{_TELL} Run `gvarp probe` there."),
    ("unknown", "on_core"): ("{It} had more work, or a slower machine.", f"{_TELL} Run `gvarp probe` there."),
    ("unknown", "within_host"): (
        "The cause is unknown.",
        "Look for traffic in that host's memory, and for ranks that lack a core.",
    ),
    ("unknown", "kernels"): (
        "The kernels may have had more work.",
        "Compare the inputs' sizes. Trace with --kernel-params to tell more work from a slower GPU.",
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
