#include "expect.h"

#define POST(tag) TC(Irecv, (in, 100, MPI_INT, previous, tag, WORLD, &r[0]), "post_receive %d %d 400", previous, tag)
#define SEND(tag) TC(Send, (out, 2, MPI_INT, next, tag, WORLD), "send %d %d 8", next, tag)
#define GOT(tag) "complete #%d %d %d 8", tag, previous, tag

static MPI_Request r[3];
static MPI_Status status;
static int flag, which, done;

#define MODE(blocking, immediate, tag)                                                                                 \
    POST(tag);                                                                                                         \
    T(Barrier, (WORLD), TOGETHER);                                                                                     \
    TC(blocking, (out, 2, MPI_INT, next, tag, WORLD), "send %d %d 8", next, tag);                                      \
    T(Wait, (r, &status), GOT(tag));                                                                                   \
    POST(tag);                                                                                                         \
    T(Barrier, (WORLD), TOGETHER);                                                                                     \
    TC(immediate, (out, 2, MPI_INT, next, tag, WORLD, &r[1]), "post_send %d %d 8", next, tag);                         \
    T(Waitall, (2, r, MPI_STATUSES_IGNORE), "complete #%d %d %d 8, complete #%d %d %d 8", tag, previous, tag, tag,     \
      next, tag)

static void modes(void) {
    static char space[1 << 16];
    void *detached;
    count_t bytes;
    MPI_Buffer_attach(space, sizeof space);
    MODE(Send, Isend, 1);
    MODE(Ssend, Issend, 2);
    MODE(Rsend, Irsend, 3);
    MODE(Bsend, Ibsend, 4);
    TC(Buffer_detach, (&detached, &bytes), NOTHING);
    TC(Sendrecv, (out, 3, MPI_DOUBLE, next, 5, in, 9, MPI_DOUBLE, MPI_ANY_SOURCE, 5, WORLD, MPI_STATUS_IGNORE),
       "send %d 5 24, receive %d 5 24", next, previous);
    TC(Sendrecv_replace, (in, 3, MPI_SHORT, next, 6, previous, MPI_ANY_TAG, WORLD, &status),
       "send %d 6 6, receive %d 6 6", next, previous);
    CHECK(status.MPI_TAG == 6 && status.MPI_SOURCE == previous);
}

static void every_wait(void) {
    MPI_Request some[3] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    int indices[3];
#define ARRIVES(tag) POST(tag), SEND(tag), some[2] = r[0]
    ARRIVES(10), T(Waitany, (3, some, &which, MPI_STATUS_IGNORE), GOT(10));
    ARRIVES(11), T(Waitsome, (3, some, &done, indices, MPI_STATUSES_IGNORE), GOT(11));
    ARRIVES(12);
    UNTIL(flag, Test, (&some[2], &flag, MPI_STATUS_IGNORE), GOT(12));
    ARRIVES(13);
    UNTIL(flag, Testall, (3, some, &flag, MPI_STATUSES_IGNORE), GOT(13));
    ARRIVES(14);
    UNTIL(flag, Testany, (3, some, &which, &flag, &status), GOT(14));
    ARRIVES(15);
    UNTIL(done, Testsome, (3, some, &done, indices, MPI_STATUSES_IGNORE), GOT(15));
    ARRIVES(16);
    UNTIL(flag, Request_get_status, (some[2], &flag, &status), NOTHING);
    T(Waitall, (3, some, MPI_STATUSES_IGNORE), GOT(16));
    T(Waitall, (3, some, MPI_STATUSES_IGNORE), NOTHING);
    T(Waitany, (3, some, &which, &status), NOTHING);
    T(Waitsome, (3, some, &done, indices, MPI_STATUSES_IGNORE), NOTHING);
    T(Waitall, (0, NULL, MPI_STATUSES_IGNORE), NOTHING);
}

static void probes(void) {
    MPI_Message message;
    for (int tag = 20; tag < 24; tag++) SEND(tag);
    T(Probe, (previous, 20, WORLD, MPI_STATUS_IGNORE), NOTHING);
    TC(Recv, (in, 9, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE), "receive %d 20 8", previous);
    UNTIL(flag, Iprobe, (previous, 21, WORLD, &flag, &status), NOTHING);
    TC(Irecv, (in, 9, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, r), "post_receive -2 -1 36");
    T(Wait, (r, MPI_STATUS_IGNORE), "complete #-1 %d 21 8", previous);
    T(Mprobe, (MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, MPI_STATUS_IGNORE), NOTHING);
    TC(Mrecv, (in, 9, MPI_INT, &message, MPI_STATUS_IGNORE), "receive %d 22 8", previous);
    UNTIL(flag, Improbe, (MPI_ANY_SOURCE, 23, WORLD, &flag, &message, &status), NOTHING);
    TC(Imrecv, (in, 9, MPI_INT, &message, r), "post_receive %d 23 8", previous);
    T(Wait, (r, MPI_STATUS_IGNORE), GOT(23));
    T(Mprobe, (MPI_PROC_NULL, 24, WORLD, &message, &status), NOTHING);
    TC(Mrecv, (in, 9, MPI_INT, &message, &status), "receive -1 -1 0");
}

static void persistent(void) {
    TC(Recv_init, (in, 9, MPI_INT, MPI_ANY_SOURCE, 30, WORLD, &r[0]), NOTHING);
    TC(Send_init, (out, 2, MPI_INT, next, 30, WORLD, &r[1]), NOTHING);
    for (int i = 0; i < 2; i++) {
        T(Startall, (2, r), "post_receive -2 30 36, post_send %d 30 8", next);
        T(Wait, (&r[0], MPI_STATUS_IGNORE), GOT(30));
        T(Waitall, (2, r, MPI_STATUSES_IGNORE), "complete #30 %d 30 8", next);
    }
    T(Start, (&r[1]), "post_send %d 30 8", next);
    T(Request_free, (&r[1]), "freed #30");
    T(Request_free, (&r[0]), NOTHING);
    TC(Recv, (in, 9, MPI_INT, previous, 30, WORLD, &status), "receive %d 30 8", previous);
}

/* Small sends are complete at once, and then all have the same handle. */
static void shared_handles(void) {
    enum { COUNT = 40 };
    MPI_Request many[COUNT], copied;
    for (int i = 0; i < COUNT; i++)
        TC(Isend, (out, 1, MPI_INT, next, 100 + i, WORLD, &many[i]), "post_send %d %d 4", next, 100 + i);
    for (int i = 0; i < COUNT; i++)
        TC(Recv, (in, 1, MPI_INT, previous, 100 + i, WORLD, &status), "receive %d %d 4", previous, 100 + i);
    for (int step = 0, i = 3; step < COUNT; step++, i = (i + 7) % COUNT)
        T(Wait, (&many[i], MPI_STATUS_IGNORE), "complete #%d %d %d 4", 100 + i, next, 100 + i);
    for (int i = 0; i < COUNT; i++) {
        TC(Isend, (out, 1, MPI_INT, MPI_PROC_NULL, i, WORLD, &copied), "post_send -1 %d 0", i);
        many[i] = copied;
    }
    CHECK(MPI_Waitall(COUNT, many, MPI_STATUSES_IGNORE) == MPI_SUCCESS);
    fputs("MPI_Waitall: ", expected);
    for (int i = 0; i < COUNT; i++) fprintf(expected, "complete #%d -1 %d 0%s", i, i, i + 1 < COUNT ? ", " : "\n");
}

static void no_transfer(void) {
    POST(40);
    T(Cancel, (r), NOTHING);
    T(Wait, (r, MPI_STATUS_IGNORE), "cancelled #40");
    TC(Sendrecv, (out, 3, MPI_INT, MPI_PROC_NULL, 41, in, 3, MPI_INT, MPI_PROC_NULL, 41, WORLD, &status),
       "send -1 41 0, receive -1 41 0");
    TC(Irecv, (in, 3, MPI_INT, MPI_PROC_NULL, 42, WORLD, r), "post_receive -1 42 0");
    T(Wait, (r, MPI_STATUS_IGNORE), "complete #42 -1 42 0");
}

/* Each type is freed while in use, and the next gets its handle. */
static void freed_types(void) {
    for (int length = 1; length < 4; length++) {
        MPI_Datatype type;
        MPI_Type_vector(length, 1, 2, MPI_INT, &type);
        MPI_Type_commit(&type);
        TC(Irecv, (in, 5, type, previous, 50, WORLD, &r[0]), "post_receive %d 50 %d", previous, 20 * length);
        TC(Send, (out, 2, type, next, 50, WORLD), "send %d 50 %d", next, 8 * length);
        MPI_Type_free(&type);
        T(Wait, (r, MPI_STATUS_IGNORE), "complete #50 %d 50 %d", previous, 8 * length);
    }
}

int main(void) {
    begin();
    modes();
    every_wait();
    probes();
    persistent();
    shared_handles();
    no_transfer();
    freed_types();
    return end();
}
