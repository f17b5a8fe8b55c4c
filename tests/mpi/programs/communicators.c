/* For three ranks. Peers and roots are expected as ranks of the job. */
#include "expect.h"

static MPI_Request request;

static void pass_round(MPI_Comm comm, int to, int from) {
    int rank, count;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &count);
    T(Irecv, (in, 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, &request), "post_receive -2 1 4");
    T(Send, (out, 1, MPI_INT, (rank + 1) % count, 1, comm), "send %d 1 4", to);
    T(Comm_free, (&comm), NOTHING); /* the pending wildcard still needs its members */
    T(Wait, (&request, MPI_STATUS_IGNORE), "complete #1 %d 1 4", from);
}

static void between_groups(void) {
    MPI_Comm side, inter, made;
    T(Comm_split, (WORLD, me == 1, -me, &side), TOGETHER); /* {2, 0} and {1} */
    T(Intercomm_create, (side, 0, WORLD, me == 1 ? 2 : 1, 9, &inter), TOGETHER);
    if (me == 1) T(Send, (out, 1, MPI_INT, 1, 2, inter), "send 0 2 4");
    if (me == 0) T(Recv, (in, 1, MPI_INT, MPI_ANY_SOURCE, 2, inter, MPI_STATUS_IGNORE), "receive 1 2 4");
    if (me == 0) T(Bcast, (in, 2, MPI_INT, MPI_ROOT, inter), "collective 0 8");
    if (me == 1) T(Bcast, (in, 2, MPI_INT, 1, inter), "collective 0 8");
    if (me == 2) T(Bcast, (in, 2, MPI_INT, MPI_PROC_NULL, inter), "collective -1 0");
    if (me == 1) T(Gather, (NULL, 77, MPI_DATATYPE_NULL, in, 1, MPI_INT, MPI_ROOT, inter), "collective 1 0");
    if (me != 1) T(Gather, (out, 1, MPI_INT, NULL, 77, MPI_DATATYPE_NULL, 0, inter), "collective 1 4");
    T(Comm_dup, (inter, &made), TOGETHER);
    T(Alltoall, (out, 1, MPI_INT, in, 1, MPI_INT, made), "collective -1 %d", me == 1 ? 8 : 4);
    T(Intercomm_merge, (inter, me == 1, &made), TOGETHER);
    pass_round(made, next, previous);
}

static int free_inner(MPI_Comm comm, int key, void *inner, void *state) { return MPI_Comm_free(inner); }

int main(void) {
    MPI_Comm comm, inner;
    MPI_Group all, pair;
    int key;
    begin();
    T(Comm_split, (WORLD, 0, -me, &comm), TOGETHER);
    T(Bcast, (in, 1, MPI_INT, 0, comm), "collective 2 4");
    T(Comm_idup, (comm, &inner, &request), "post_collective -1 0");
    T(Wait, (&request, MPI_STATUS_IGNORE), "complete MPI_Comm_idup 0");
    pass_round(comm, previous, next);
    pass_round(inner, previous, next);

    T(Comm_split, (WORLD, me == 1 ? MPI_UNDEFINED : 0, 0, &comm), TOGETHER);
    if (me != 1) pass_round(comm, 2 - me, 2 - me);

    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 2, (int[]){2, 1}, &pair);
    for (int i = 0; i < 2 && me != 0; i++) {
        T(Comm_create_group, (WORLD, pair, 5, &comm), TOGETHER);
        pass_round(comm, 3 - me, 3 - me);
    }
    T(Comm_create, (WORLD, pair, &comm), TOGETHER);
    if (me != 0) pass_round(comm, 3 - me, 3 - me);

    T(Comm_dup, (MPI_COMM_SELF, &comm), TOGETHER);
    pass_round(comm, me, me);

    /* As PETSc does: a callback frees one communicator while another is being freed. */
    T(Comm_dup, (WORLD, &comm), TOGETHER);
    T(Comm_split_type, (WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &inner), TOGETHER);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_inner, &key, NULL);
    MPI_Comm_set_attr(comm, key, &inner);
    pass_round(comm, next, previous);

    between_groups();
    return end();
}
