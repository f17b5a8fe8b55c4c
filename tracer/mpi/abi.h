/* What differs between MPI's binary interfaces. The tests compare these tables with real headers.
 *
 * Every argument of a traced call is an integer or a pointer, and so travels in one 64-bit register
 * or stack slot. Wrappers pass it on as a `word`; where it is an int, the upper half is garbage. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef uintptr_t word;
_Static_assert(sizeof(word) == 8, "MPI_Count and MPI_Offset must fit in one argument slot");

#define MAX_STATUS_BYTES 32

enum abi_family { ABI_UNKNOWN, ABI_STANDARD, ABI_OPEN_MPI, ABI_MPICH };

struct abi {
    enum abi_family family;
    int handle_bytes; /* files are pointers everywhere */
    word comm_world, comm_null, datatype_null, byte;
    word in_place, status_ignore;
    int any_source, any_tag, proc_null, root, undefined;
    int thread_multiple, cart, graph, dist_graph, unsupported_operation;
    int status_bytes, status_source, status_tag; /* the last two count ints */
};

/* clang-format off */
#define STANDARD_ABI {                                                                              \
    .family = ABI_STANDARD, .handle_bytes = 8,                                                      \
    .comm_world = 0x101, .comm_null = 0x100, .datatype_null = 0x200, .byte = 0x247,                 \
    .in_place = 1, .status_ignore = 0,                                                              \
    .any_source = -1, .any_tag = -2, .proc_null = -3, .root = -4, .undefined = -32766,              \
    .thread_multiple = 4096, .cart = 211, .graph = 212, .dist_graph = 213,                          \
    .unsupported_operation = 55, .status_bytes = 32, .status_source = 0, .status_tag = 1}

/* Its predefined handles are addresses of variables, looked up when it is loaded. */
#define OPEN_MPI_ABI {                                                                              \
    .family = ABI_OPEN_MPI, .handle_bytes = 8,                                                      \
    .in_place = 1, .status_ignore = 0,                                                              \
    .any_source = -1, .any_tag = -1, .proc_null = -2, .root = -4, .undefined = -32766,              \
    .thread_multiple = 3, .cart = 1, .graph = 2, .dist_graph = 3,                                   \
    .unsupported_operation = 52, .status_bytes = 24, .status_source = 0, .status_tag = 1}

#define MPICH_ABI {                                                                                 \
    .family = ABI_MPICH, .handle_bytes = 4,                                                         \
    .comm_world = 0x44000000, .comm_null = 0x04000000, .datatype_null = 0x0c000000,                 \
    .byte = 0x4c00010d, .in_place = (word)-1, .status_ignore = 1,                                   \
    .any_source = -2, .any_tag = -1, .proc_null = -1, .root = -3, .undefined = -32766,              \
    .thread_multiple = 3, .cart = 2, .graph = 1, .dist_graph = 3,                                   \
    .unsupported_operation = 44, .status_bytes = 20, .status_source = 2, .status_tag = 3}
/* clang-format on */

/* The size in a status, read in place, since asking MPI costs more than the rest of a wrapper. */
static inline int64_t open_mpi_status_bytes(const void *status) { return ((const int64_t *)status)[2]; }

static inline int64_t mpich_status_bytes(const void *status) {
    const uint32_t *count = status; /* the second half's lowest bit means "cancelled" */
    return (int64_t)(count[0] | (uint64_t)(count[1] >> 1) << 32);
}
