#include "expect.h"

#define OTHER(peer, bytes) "other %d %d", peer, bytes
#define WAIT(name, bytes) T(Wait, (&request, MPI_STATUS_IGNORE), "complete MPI_" #name " %d", bytes)

static MPI_Request request;

static void windows(void) {
    MPI_Comm reversed;
    MPI_Win win;
    MPI_Group all, other;
    int *base, target = size - 1 - next;
    T(Comm_split, (WORLD, 0, -me, &reversed), TOGETHER);
    TC(Win_allocate, (4096, 4, MPI_INFO_NULL, reversed, &base, &win), TOGETHER);
    T(Comm_free, (&reversed), NOTHING);
    T(Win_fence, (0, win), TOGETHER);
    TC(Put, (out, 2, MPI_INT, target, 0, 2, MPI_INT, win), OTHER(next, 8));
    TC(Get, (in, 3, MPI_INT, target, 10, 3, MPI_INT, win), OTHER(next, 12));
    TC(Accumulate, (out, 4, MPI_INT, target, 20, 4, MPI_INT, MPI_SUM, win), OTHER(next, 16));
    TC(Put, (out, 2, MPI_INT, MPI_PROC_NULL, 0, 2, MPI_INT, win), OTHER(-1, 0));
    T(Win_fence, (MPI_MODE_NOSUCCEED, win), TOGETHER);

    T(Win_lock, (MPI_LOCK_SHARED, target, 0, win), NOTHING);
    TC(Get_accumulate, (NULL, 0, MPI_DATATYPE_NULL, in, 5, MPI_INT, target, 0, 5, MPI_INT, MPI_NO_OP, win),
       OTHER(next, 20));
    T(Fetch_and_op, (out, in + 10, MPI_INT, target, 30, MPI_SUM, win), OTHER(next, 4));
    T(Compare_and_swap, (out, out + 1, in + 11, MPI_INT, target, 31, win), OTHER(next, 4));
    TC(Rput, (out, 6, MPI_INT, target, 40, 6, MPI_INT, win, &request), "post_other %d 24", next);
    WAIT(Rput, 24);
    T(Win_flush, (target, win), NOTHING);
    T(Win_unlock, (target, win), NOTHING);
    T(Barrier, (WORLD), TOGETHER);

    MPI_Comm_group(WORLD, &all);
    MPI_Group_excl(all, 1, &me, &other);
    T(Win_post, (other, 0, win), NOTHING);
    T(Win_start, (other, 0, win), NOTHING);
    T(Win_complete, (win), NOTHING);
    T(Win_wait, (win), NOTHING);
    T(Win_free, (&win), TOGETHER);
}

static void files(void) {
    MPI_File file;
    T(File_open, (WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file), TOGETHER);
    T(File_set_view, (file, 1000 * me, MPI_INT, MPI_INT, "native", MPI_INFO_NULL), TOGETHER);
    TC(File_write, (file, out, 9, MPI_INT, MPI_STATUS_IGNORE), OTHER(-1, 36));
    TC(File_write_at_all, (file, 9, out, 3, MPI_INT, MPI_STATUS_IGNORE), "collective -1 12");
    TC(File_iwrite_at, (file, 12, out, 2, MPI_INT, &request), "post_other -1 8");
    WAIT(File_iwrite_at, 8);
    T(File_sync, (file), TOGETHER);
    TC(File_read_at, (file, 0, in, 4, MPI_INT, MPI_STATUS_IGNORE), OTHER(-1, 16));
    TC(File_iread_at_all, (file, 0, in, 5, MPI_INT, &request), "post_collective -1 20");
    WAIT(File_iread_at_all, 20);
    TC(File_read_all_begin, (file, in, 1, MPI_INT), "collective -1 4");
    T(File_read_all_end, (file, in, MPI_STATUS_IGNORE), NOTHING);
    T(File_close, (&file), TOGETHER);
}

int main(void) {
    begin();
    windows();
    files();
    return end();
}
