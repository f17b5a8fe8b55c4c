/* Heat flow in a plate under a moving torch: implicit time steps, each solved by conjugate gradients.
 * Every rank holds a strip of rows and exchanges its edges with its neighbours. The program knows nothing of gvarp.
 *
 * Usage: heat [SECONDS]    It takes time steps until SECONDS have passed, so it runs as long on any machine. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 256, COLUMNS = 512, MAX_ITERATIONS = 1000 };
static const double DIFFUSION = 4.0; /* diffusivity * time step / cell width^2 */
static const double TOLERANCE = 1e-8;

/* A strip with a border: the neighbours' edge rows, or zero at the rim of the plate. */
typedef double Field[ROWS + 2][COLUMNS + 2];
#define EACH_CELL                   \
    for (int i = 1; i <= ROWS; i++) \
        for (int j = 1; j <= COLUMNS; j++)

static Field temperature, heated, residual, direction, product;
static int rank, ranks;

/* out = (1 - DIFFUSION * Laplacian) in */
static void apply(Field in, Field out) {
    int up = rank > 0 ? rank - 1 : MPI_PROC_NULL, down = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Irecv(&in[0][1], COLUMNS, MPI_DOUBLE, up, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(&in[ROWS + 1][1], COLUMNS, MPI_DOUBLE, down, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(&in[1][1], COLUMNS, MPI_DOUBLE, up, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(&in[ROWS][1], COLUMNS, MPI_DOUBLE, down, 0, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, statuses);
    EACH_CELL {
        double around = in[i - 1][j] + in[i + 1][j] + in[i][j - 1] + in[i][j + 1];
        out[i][j] = in[i][j] + DIFFUSION * (4 * in[i][j] - around);
    }
}

static double dot(Field a, Field b) {
    double mine = 0, all;
    EACH_CELL mine += a[i][j] * b[i][j];
    MPI_Allreduce(&mine, &all, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return all;
}

/* Sets the residual from the temperature, and returns its squared norm. */
static double update_residual(void) {
    apply(temperature, product);
    EACH_CELL residual[i][j] = heated[i][j] - product[i][j];
    return dot(residual, residual);
}

/* Solves apply(temperature) = heated, and returns the number of iterations. */
static int solve(void) {
    double goal = TOLERANCE * TOLERANCE * dot(heated, heated), squared = update_residual();
    int iterations = 0;
    EACH_CELL direction[i][j] = residual[i][j];
    for (; squared > goal && iterations < MAX_ITERATIONS; iterations++) {
        apply(direction, product);
        double alpha = squared / dot(direction, product), before = squared;
        EACH_CELL {
            temperature[i][j] += alpha * direction[i][j];
            residual[i][j] -= alpha * product[i][j];
        }
        squared = dot(residual, residual);
        EACH_CELL direction[i][j] = residual[i][j] + squared / before * direction[i][j];
    }
    return iterations;
}

static void heat_up(int step) {
    double torch_i = ranks * ROWS * (0.5 + 0.3 * sin(0.05 * step)), torch_j = COLUMNS * (0.5 + 0.3 * cos(0.05 * step));
    EACH_CELL {
        double di = rank * ROWS + i - torch_i, dj = j - torch_j;
        heated[i][j] = temperature[i][j] + 100 / (25 + di * di + dj * dj);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    double end = MPI_Wtime() + (argc > 1 ? atof(argv[1]) : 10);
    int steps = 0, iterations = 0;
    for (int more = 1; more; steps++) {
        heat_up(steps);
        iterations += solve();
        more = MPI_Wtime() < end;
        MPI_Bcast(&more, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    double error = sqrt(update_residual() / dot(heated, heated));
    if (rank == 0)
        printf("heat: %d time steps, %d iterations, relative residual %.1e\n", steps, iterations, error);
    MPI_Finalize();
    return error < 10 * TOLERANCE ? EXIT_SUCCESS : EXIT_FAILURE;
}
