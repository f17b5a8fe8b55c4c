// A reaction-diffusion equation (Fisher's, with a moving source) on a periodic grid, split by rows among the ranks.
//
// In each step the GPU gets the source and the halos, does some sweeps, and sends the field back. Meanwhile the host
// computes the next source and sums the previous field. Like many programs it uses device 0, and leaves it to the
// job script to show each rank a GPU of its own.
#define OMPI_SKIP_MPICXX 1
#define MPICH_SKIP_MPICXX 1
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu.h"

static const char USAGE[] =
    "usage: solver [--seconds S | --steps N] [--short-kernels] [--double-halfway] [--graphs]\n"
    "       solver --count-gpus\n"
    "  --seconds S, --steps N  how long to run (default: 10 s)\n"
    "  --short-kernels         25 times as many sweeps per step, each with a 40th of the reaction's loop count\n"
    "  --double-halfway        double the reaction's loop count halfway through, on the same grid\n"
    "  --graphs                launch each step as one graph\n";

enum { COLUMNS = 2048, ROWS = 2048, THREADS = 256 }; // per rank: 16 MiB, so that a copy's time is mostly transfer
enum { SUMMED_ROW_STRIDE = 4 };                      // keeps the host's work shorter than the GPU's
static const size_t ROW_BYTES = COLUMNS * sizeof(float);
static const float DIFFUSION = 0.2f, SWEEP_TIME = 0.05f, LOSS = 0.03f, TURN = 6.2831853f;

#define CHECK(call) check(call, #call)
static void check(gpu(Error_t) status, const char *call) {
    if (status == gpu(Success)) return;
    fprintf(stderr, "solver: %s failed: %s\n", call, gpu(GetErrorString)(status));
    exit(1);
}

// One thread per cell. The first and last row have no neighbour, so each sweep uses up one row of each halo.
__global__ void diffuse(const float *field, const float *source, float *next) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y + 1;
    const float *row = field + (size_t)y * COLUMNS;
    float around = row[(x + 1) % COLUMNS] + row[(x + COLUMNS - 1) % COLUMNS] + row[x - COLUMNS] + row[x + COLUMNS];
    size_t cell = (size_t)y * COLUMNS + x;
    next[cell] = row[x] * (1 - LOSS) + DIFFUSION * (around - 4 * row[x]) + source[cell];
}

// Logistic growth, in small substeps. Their number is this kernel's one performance-critical parameter.
__global__ void react(const float *next, float *field, float substep_time, int substeps) {
    size_t cell = (size_t)(blockIdx.y + 1) * COLUMNS + blockIdx.x * blockDim.x + threadIdx.x;
    float value = next[cell];
    for (int substep = 0; substep < substeps; substep++) value += substep_time * (value - value * value);
    field[cell] = value;
}

struct Options {
    double seconds = 10;
    long steps = 0;
    bool short_kernels = false, double_halfway = false, graphs = false;
};

struct Solver {
    int rank, ranks;
    int sweeps, substeps;         // a halo has one row per sweep
    float *field, *next, *source; // on the device: halo, own rows, halo
    float *host_halos;            // pinned: the upper one, then the lower one
    // Pinned, one for even and one for odd steps, so that the host works on one while the GPU uses the other.
    float *host_source[2], *host_field[2];
    gpu(Stream_t) stream;
    gpu(GraphExec_t) graph[2];

    int all_rows() const { return ROWS + 2 * sweeps; }
};

static Options parse(int argc, char **argv) {
    Options options;
    for (int i = 1; i < argc; i++) {
        char *rest = NULL;
        bool valid = true, has_value = i + 1 < argc;
        if (!strcmp(argv[i], "--seconds") && has_value) valid = (options.seconds = strtod(argv[++i], &rest)) > 0;
        else if (!strcmp(argv[i], "--steps") && has_value) valid = (options.steps = strtol(argv[++i], &rest, 10)) > 0;
        else if (!strcmp(argv[i], "--short-kernels")) options.short_kernels = true;
        else if (!strcmp(argv[i], "--double-halfway")) options.double_halfway = true;
        else if (!strcmp(argv[i], "--graphs")) options.graphs = true;
        else valid = false;
        if (!valid || (rest && *rest)) {
            fprintf(stderr, "solver: cannot use '%s'\n%s", argv[i], USAGE);
            exit(2);
        }
    }
    return options;
}

// Returns through `kernels` and `copies` how many it queued.
static void queue_step(Solver &s, int parity, long &kernels, long &copies) {
    size_t halo = (size_t)s.sweeps * COLUMNS, own = (size_t)ROWS * COLUMNS;
    auto copy = [&](float *to, const float *from, int rows, gpu(MemcpyKind) kind) {
        CHECK(gpu(MemcpyAsync)(to, from, rows * ROW_BYTES, kind, s.stream));
        copies++;
    };
    kernels = copies = 0;
    copy(s.source, s.host_source[parity], s.all_rows(), gpu(MemcpyHostToDevice));
    copy(s.field, s.host_halos, s.sweeps, gpu(MemcpyHostToDevice));
    copy(s.field + halo + own, s.host_halos + halo, s.sweeps, gpu(MemcpyHostToDevice));
    dim3 grid(COLUMNS / THREADS, s.all_rows() - 2);
    for (int sweep = 0; sweep < s.sweeps; sweep++, kernels += 2) {
        diffuse<<<grid, THREADS, 0, s.stream>>>(s.field, s.source, s.next);
        react<<<grid, THREADS, 0, s.stream>>>(s.next, s.field, SWEEP_TIME / s.substeps, s.substeps);
    }
    CHECK(gpu(GetLastError)());
    copy(s.host_field[parity], s.field + halo, ROWS, gpu(MemcpyDeviceToHost));
}

static void capture_graphs(Solver &s, long &kernels, long &copies) {
    for (int parity = 0; parity < 2; parity++) {
        gpu(Graph_t) graph;
        if (s.graph[parity]) CHECK(gpu(GraphExecDestroy)(s.graph[parity]));
        CHECK(gpu(StreamBeginCapture)(s.stream, gpu(StreamCaptureModeThreadLocal)));
        queue_step(s, parity, kernels, copies);
        CHECK(gpu(StreamEndCapture)(s.stream, &graph));
        CHECK(gpu(GraphInstantiateWithFlags)(&s.graph[parity], graph, 0));
        CHECK(gpu(GraphDestroy)(graph));
    }
}

static void compute_source(const Solver &s, long step) {
    float along[COLUMNS], phase = 0.01f * (step % 100000);
    for (int x = 0; x < COLUMNS; x++) along[x] = 1 + sinf(TURN * x / COLUMNS + phase);
    for (int y = 0; y < s.all_rows(); y++) {
        float across = 0.001f * (1 + cosf(TURN * (y - s.sweeps) / ROWS - phase));
        float *row = s.host_source[step % 2] + (size_t)y * COLUMNS;
        for (int x = 0; x < COLUMNS; x++) row[x] = across * along[x];
    }
}

static double mean(const float *field) {
    double sum = 0;
    for (int y = 0; y < ROWS; y += SUMMED_ROW_STRIDE)
        for (int x = 0; x < COLUMNS; x++) sum += field[(size_t)y * COLUMNS + x];
    return sum * SUMMED_ROW_STRIDE / ROWS / COLUMNS;
}

static void exchange_halos(const Solver &s, const float *field) {
    int count = s.sweeps * COLUMNS, up = (s.rank + s.ranks - 1) % s.ranks, down = (s.rank + 1) % s.ranks;
    MPI_Request requests[4];
    MPI_Irecv(s.host_halos, count, MPI_FLOAT, up, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(s.host_halos + count, count, MPI_FLOAT, down, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(field + (size_t)ROWS * COLUMNS - count, count, MPI_FLOAT, down, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(field, count, MPI_FLOAT, up, 1, MPI_COMM_WORLD, &requests[3]);
    MPI_Status statuses[4];
    MPI_Waitall(4, requests, statuses);
}

static float *pinned_zeros(int rows) {
    void *memory;
    CHECK(gpuMallocPinned(&memory, rows * ROW_BYTES));
    return (float *)memset(memory, 0, rows * ROW_BYTES);
}

// Makes one copy, which clears the field.
static void set_up(Solver &s) {
    size_t bytes = s.all_rows() * ROW_BYTES;
    CHECK(gpu(SetDevice)(0));
    CHECK(gpu(StreamCreate)(&s.stream));
    CHECK(gpu(Malloc)((void **)&s.field, bytes));
    CHECK(gpu(Malloc)((void **)&s.next, bytes));
    CHECK(gpu(Malloc)((void **)&s.source, bytes));
    s.host_halos = pinned_zeros(2 * s.sweeps);
    for (int parity = 0; parity < 2; parity++) {
        s.host_source[parity] = pinned_zeros(s.all_rows());
        s.host_field[parity] = pinned_zeros(ROWS);
    }
    CHECK(gpu(Memcpy)(s.field, s.host_source[0], bytes, gpu(MemcpyHostToDevice)));
    compute_source(s, 0);
}

int main(int argc, char **argv) {
    if (argc == 2 && !strcmp(argv[1], "--count-gpus")) {
        int count = 0;
        CHECK(gpu(GetDeviceCount)(&count));
        printf("%d\n", count);
        return 0;
    }
    Options options = parse(argc, argv);
    Solver s = {};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &s.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &s.ranks);
    s.sweeps = options.short_kernels ? 100 : 4;
    s.substeps = options.short_kernels ? 200 : 8000;
    set_up(s);

    long step = 0, step_kernels = 0, step_copies = 0, counts[2] = {0, 1}, totals[2];
    if (options.graphs) capture_graphs(s, step_kernels, step_copies);
    MPI_Barrier(MPI_COMM_WORLD);
    double start_s = MPI_Wtime(), done = 0, field_mean = 0;
    while (done < 1) {
        if (options.double_halfway && done >= 0.5) {
            options.double_halfway = false;
            s.substeps *= 2;
            if (options.graphs) capture_graphs(s, step_kernels, step_copies);
        }
        int parity = step++ % 2;
        if (options.graphs) CHECK(gpu(GraphLaunch)(s.graph[parity], s.stream));
        else queue_step(s, parity, step_kernels, step_copies);
        counts[0] += step_kernels;
        counts[1] += step_copies;

        compute_source(s, step);
        double previous_mean = mean(s.host_field[1 - parity]);
        CHECK(gpu(StreamSynchronize)(s.stream));
        exchange_halos(s, s.host_field[parity]);

        // Only rank 0's clock counts, so that all ranks stop after the same step.
        double own[2] = {previous_mean, s.rank ? 0 : MPI_Wtime() - start_s}, all[2];
        MPI_Allreduce(own, all, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        field_mean = all[0] / s.ranks;
        done = options.steps ? (double)step / options.steps : all[1] / options.seconds;
    }
    double seconds = MPI_Wtime() - start_s;

    MPI_Reduce(counts, totals, 2, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    if (s.rank == 0)
        printf("solver: ranks=%d steps=%ld kernels=%ld copies=%ld seconds=%.4f ms_per_step=%.4f mean=%.6f\n", s.ranks,
               step, totals[0], totals[1], seconds, 1e3 * seconds / step, field_mean);
    MPI_Finalize();
    return 0;
}
