/* What MPI 4 added to point-to-point, in a session and without MPI_Init. */
#include "expect.h"

int main(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Request r[2];
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Group_rank(group, &me);
    MPI_Group_size(group, &size);
    open_expected();
    EXPECT(Session_init, NOTHING);
    T(Comm_create_from_group, (group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm), TOGETHER);

    T(Isendrecv, (out, 2, MPI_INT, next, 1, in, 2, MPI_INT, previous, 1, comm, r),
      "post_send %d 1 8, post_receive %d 1 8", next, previous);
    T(Wait, (r, MPI_STATUS_IGNORE), "complete #1 %d 1 8, complete #1 %d 1 8", next, previous);

#ifndef OPEN_MPI /* whose partitioned calls crash without MPI_Init */
    T(Psend_init, (out, 2, 3, MPI_INT, next, 2, comm, MPI_INFO_NULL, &r[0]), NOTHING);
    T(Precv_init, (in, 2, 3, MPI_INT, previous, 2, comm, MPI_INFO_NULL, &r[1]), NOTHING);
    T(Startall, (2, r), "post_send %d 2 24, post_receive %d 2 24", next, previous);
    T(Pready, (0, r[0]), NOTHING);
    T(Pready_range, (1, 1, r[0]), NOTHING);
    T(Waitall, (2, r, MPI_STATUSES_IGNORE), "complete #2 %d 2 24, complete #2 %d 2 24", next, previous);
    for (int i = 0; i < 2; i++) T(Request_free, (&r[i]), NOTHING);
#endif

    T(Comm_free, (&comm), NOTHING);
    MPI_Group_free(&group);
    T(Session_finalize, (&session), NOTHING);
    return fclose(expected);
}
