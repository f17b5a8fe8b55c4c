/* For three ranks. Arguments that MPI ignores are null. */
#include "expect.h"

#define NO_TYPE MPI_DATATYPE_NULL
#define LIST(...) __VA_ARGS__

static MPI_Request request;

#if MPI_VERSION >= 4
#define INIT(call, name, arguments, root, bytes)                                                                       \
    call(name##_init, (LIST arguments, MPI_INFO_NULL, &request), NOTHING);                                             \
    T(Start, (&request), "post_collective %d %d", root, bytes);                                                        \
    T(Wait, (&request, MPI_STATUS_IGNORE), "complete MPI_Start %d", bytes);                                            \
    T(Request_free, (&request), NOTHING)
#else
#define INIT(...)
#endif
#define TWO(call, name, immediate, arguments, root, bytes)                                                             \
    call(name, arguments, "collective %d %d", root, bytes);                                                            \
    call(immediate, (LIST arguments, &request), "post_collective %d %d", root, bytes);                                 \
    T(Wait, (&request, MPI_STATUS_IGNORE), "complete MPI_" #immediate " %d", bytes)
#define BOTH(...) TWO(TC, __VA_ARGS__)
#define ALL(name, immediate, arguments, root, bytes)                                                                   \
    BOTH(name, immediate, arguments, root, bytes);                                                                     \
    INIT(TC, name, arguments, root, bytes)

static const count_t rising[] = {1, 2, 3}, twos[] = {2, 2, 2};
static const displ_t places[] = {0, 16, 32};

static void on_world(void) {
    const count_t mine[] = {me + 1, me + 1, me + 1};
    const MPI_Datatype ints[] = {MPI_INT, MPI_INT, MPI_INT}, mixed[] = {MPI_CHAR, MPI_SHORT, MPI_INT};
    const MPI_Datatype my_type[] = {mixed[me], mixed[me], mixed[me]};
    TWO(T, Barrier, Ibarrier, (WORLD), -1, 0);
    INIT(T, Barrier, (WORLD), -1, 0);
    ALL(Bcast, Ibcast, (in, 5, MPI_INT, 2, WORLD), 2, 20);
    ALL(Reduce, Ireduce, (out, me == 1 ? in : NULL, 3, MPI_INT, MPI_SUM, 1, WORLD), 1, 12);
    ALL(Allreduce, Iallreduce, (MPI_IN_PLACE, in, 3, MPI_DOUBLE, MPI_MAX, WORLD), -1, 24);
    ALL(Scan, Iscan, (out, in, 4, MPI_INT, MPI_SUM, WORLD), -1, 16);
    ALL(Exscan, Iexscan, (out, in, 6, MPI_INT, MPI_SUM, WORLD), -1, 24);
    ALL(Reduce_scatter, Ireduce_scatter, (out, in, rising, MPI_INT, MPI_SUM, WORLD), -1, 4 * (me + 1));
    ALL(Reduce_scatter_block, Ireduce_scatter_block, (out, in, 2, MPI_INT, MPI_SUM, WORLD), -1, 8);
    ALL(Allgather, Iallgather, (out, 2, MPI_INT, in, 2, MPI_INT, WORLD), -1, 8);
    BOTH(Allgather, Iallgather, (MPI_IN_PLACE, 77, NO_TYPE, in, 3, MPI_INT, WORLD), -1, 12);
    ALL(Allgatherv, Iallgatherv, (MPI_IN_PLACE, 77, NO_TYPE, in, rising, places, MPI_INT, WORLD), -1, 4 * (me + 1));
    ALL(Alltoall, Ialltoall, (out, 2, MPI_INT, in, 2, MPI_INT, WORLD), -1, 24);
    BOTH(Alltoall, Ialltoall, (MPI_IN_PLACE, 77, NO_TYPE, in, 1, MPI_INT, WORLD), -1, 12);
    ALL(Alltoallv, Ialltoallv, (out, mine, places, MPI_INT, in, rising, places, MPI_INT, WORLD), -1, 12 * (me + 1));
    TC(Alltoallv, (MPI_IN_PLACE, NULL, NULL, NO_TYPE, in, twos, places, MPI_INT, WORLD), "collective -1 24");
    ALL(Alltoallw, Ialltoallw, (out, twos, places, mixed, in, twos, places, my_type, WORLD), -1, 14);
    TC(Alltoallw, (MPI_IN_PLACE, NULL, NULL, NULL, in, twos, places, ints, WORLD), "collective -1 24");
    if (me == 1) {
        BOTH(Gather, Igather, (MPI_IN_PLACE, 77, NO_TYPE, in, 2, MPI_INT, 1, WORLD), 1, 8);
        BOTH(Gatherv, Igatherv, (MPI_IN_PLACE, 77, NO_TYPE, in, rising, places, MPI_INT, 1, WORLD), 1, 8);
        BOTH(Scatter, Iscatter, (out, 3, MPI_INT, MPI_IN_PLACE, 77, NO_TYPE, 1, WORLD), 1, 12);
        BOTH(Scatterv, Iscatterv, (out, rising, places, MPI_INT, MPI_IN_PLACE, 77, NO_TYPE, 1, WORLD), 1, 8);
    } else {
        BOTH(Gather, Igather, (out, 2, MPI_INT, NULL, 77, NO_TYPE, 1, WORLD), 1, 8);
        BOTH(Gatherv, Igatherv, (out, me + 1, MPI_INT, NULL, NULL, NULL, NO_TYPE, 1, WORLD), 1, 4 * (me + 1));
        BOTH(Scatter, Iscatter, (NULL, 77, NO_TYPE, in, 3, MPI_INT, 1, WORLD), 1, 12);
        BOTH(Scatterv, Iscatterv, (NULL, NULL, NULL, NO_TYPE, in, me + 1, MPI_INT, 1, WORLD), 1, 4 * (me + 1));
    }
}

static void with_neighbours(MPI_Comm comm, int count) {
    const MPI_Aint offsets[] = {0, 16};
    const MPI_Datatype shorts[] = {MPI_SHORT, MPI_SHORT};
    ALL(Neighbor_allgather, Ineighbor_allgather, (out, 2, MPI_INT, in, 2, MPI_INT, comm), -1, 8);
    ALL(Neighbor_allgatherv, Ineighbor_allgatherv, (out, 2, MPI_INT, in, twos, places, MPI_INT, comm), -1, 8);
    ALL(Neighbor_alltoall, Ineighbor_alltoall, (out, 3, MPI_INT, in, 3, MPI_INT, comm), -1, 12 * count);
    ALL(Neighbor_alltoallv, Ineighbor_alltoallv, (out, twos, places, MPI_INT, in, twos, places, MPI_INT, comm), -1,
        8 * count);
    ALL(Neighbor_alltoallw, Ineighbor_alltoallw, (out, twos, offsets, shorts, in, twos, offsets, shorts, comm), -1,
        4 * count);
    T(Comm_free, (&comm), NOTHING);
}

int main(void) {
    MPI_Comm comm;
    const int open = 0, one = 1, index[] = {2, 4, 6}, edges[] = {1, 2, 0, 2, 0, 1};
    begin();
    on_world();
    T(Cart_create, (WORLD, 1, &size, &open, 0, &comm), TOGETHER);
    with_neighbours(comm, me == 1 ? 2 : 1);
    T(Graph_create, (WORLD, 3, index, edges, 0, &comm), TOGETHER);
    TC(Neighbor_alltoall, (out, 1, MPI_INT, in, 1, MPI_INT, comm), "collective -1 8");
    T(Dist_graph_create_adjacent, (WORLD, 1, &previous, &one, 1, &next, &one, MPI_INFO_NULL, 0, &comm), TOGETHER);
    TC(Neighbor_alltoall, (out, 1, MPI_INT, in, 1, MPI_INT, comm), "collective -1 4");
    return end();
}
