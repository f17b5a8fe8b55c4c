/* A test program states, beside each call, what the trace must say of it, and writes that to
 * expected.RANK. Operations read "ROLE PEER [TAG] BYTES", and ends of requests "ROLE #POSTED_TAG ..."
 * or "ROLE POSTING_CALL BYTES". With -DLARGE, calls made with TC use their large-count forms. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define EXPECT(name, ...) (fputs("MPI_" #name ": ", expected), fprintf(expected, __VA_ARGS__), fputc('\n', expected))
#define T(name, arguments, ...) (CHECK(MPI_##name arguments == MPI_SUCCESS), EXPECT(name, __VA_ARGS__))
#define UNTIL(done, name, arguments, ...)                                                                              \
    do CHECK(MPI_##name arguments == MPI_SUCCESS);                                                                     \
    while (!(done));                                                                                                   \
    EXPECT(name, __VA_ARGS__)
#define NOTHING "%s", ""
#define TOGETHER "collective -1 0"

#ifdef LARGE
#define TC(name, arguments, ...) (CHECK(MPI_##name##_c arguments == MPI_SUCCESS), EXPECT(name, __VA_ARGS__))
typedef MPI_Count count_t;
typedef MPI_Aint displ_t;
#else
#define TC T
typedef int count_t, displ_t;
#endif

static FILE *expected;
static int me, size, next, previous;
static int out[4096], in[4096];

static void open_expected(void) {
    char path[32];
    snprintf(path, sizeof path, "expected.%d", me);
    expected = fopen(path, "w");
    next = (me + 1) % size;
    previous = (me + size - 1) % size;
}

static inline void begin(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &size);
    open_expected();
    EXPECT(Init, NOTHING);
}

static inline int end(void) {
    T(Finalize, (), TOGETHER);
    return fclose(expected);
}
