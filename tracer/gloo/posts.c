/* Gloo runs a collective on a worker thread, while the thread that asked for it goes on or waits. That is MPI's
 * non-blocking communication, and is recorded as such, on the asking thread. These are the calls that post.
 * PyTorch builds the others, such as reduce_scatter, from them. */
#include "gloo/works.h"
#include "gloo/wrapper.h"
#include "torch/abi.h"

#ifdef __x86_64__

/* A ReduceOp has a table of methods, reference counts, the operator and a supplement. */
#define ROOT_AFTER_REDUCE_OP(options) (((const int64_t *)(options))[4])

struct post {
    enum gv_role role;
    int64_t place; /* of the root or the peer, or a GV_PEER_ value */
    int32_t tag;
    int64_t bytes;
};

static struct post collective(int64_t bytes, int64_t root) { return (struct post){GV_ROLE_POST_COLLECTIVE, root, 0, bytes}; }

static struct post to_all(int64_t bytes) { return collective(bytes, GV_PEER_NONE); }

static struct post message(enum gv_role role, const void *tensors, intptr_t peer, intptr_t tag) {
    return (struct post){role, (int)peer, (int)tag, torch_bytes_of_all(tensors)};
}

static int64_t root_in(const void *options) { return *(const int64_t *)options; }

static void *record(const struct gv_function *function, struct post post, void *real, struct gloo_arguments arguments) {
    void **result = arguments.words[0];
    struct gloo_work work = {.group = gloo_group_of(arguments.words[1]), .tag = post.tag, .bytes = post.bytes};
    work.peer = post.place == GV_PEER_ANY ? GV_PEER_ANY : gloo_rank_at(&work.group, post.place);
    struct gv_thread *thread = gloo_enter(function, work.group.comm, work.peer);
    gloo_call(thread, real, arguments);
    if (!thread) return result;
    work.handle = *result;
    enum gv_role role = work.group.comm ? post.role : GV_ROLE_POST_OTHER;
    work.request = gv_operation(thread, role, work.group.comm, work.peer, work.tag, work.bytes);
    gloo_add_work(thread, work);
    gv_leave(thread);
    return result;
}

/* `description` may use the method's arguments, from `a` on. */
#define POST(name, method, description) POST_AS("gloo_" #name, name, gloo_##name, method, description)
#define POST_AS(purpose, name, wrapper, method, description)                                                     \
    TORCH_WRAPPER_FOR(purpose, void *, wrapper, GLOO_METHOD(method),                                             \
                      (void *result, void *group, void *a, void *b, void *c, void *d, void *e)) {                \
        static const struct gv_function function = {"gloo::" #name, GV_KIND_COMM, NULL};                         \
        void *real = TORCH_FUNCTION(void *, GLOO_METHOD(method));                                                \
        struct gloo_arguments arguments = {{result, group, a, b, c, d, e}};                                      \
        return gv_passing_through() ? gloo_call(NULL, real, arguments) : record(&function, description, real, arguments); \
    }

#define TENSORS "ERSt6vectorIN2at6TensorESaIS3_EE"
#define TENSORS_AND_SPLITS "ERN2at6TensorES3_RSt6vectorIlSaIlEES7_RKNS_15AllToAllOptionsE"
#define LISTS_AND_TENSORS "ERSt6vectorIS1_IN2at6TensorESaIS3_EESaIS5_EERS5_"

POST(allreduce, "9allreduce" TENSORS "RKNS_16AllreduceOptionsE", to_all(torch_bytes_of_all(a)))
POST(allreduce_sparse, "16allreduce_sparse" TENSORS "RKNS_16AllreduceOptionsE", to_all(torch_bytes_of_all(a)))
POST(allreduce_coalesced, "19allreduce_coalesced" TENSORS "RKNS_25AllreduceCoalescedOptionsE", to_all(torch_bytes_of_all(a)))
POST(broadcast, "9broadcast" TENSORS "RKNS_16BroadcastOptionsE", collective(torch_bytes_of_all(a), root_in(b)))
POST(reduce, "6reduce" TENSORS "RKNS_13ReduceOptionsE", collective(torch_bytes_of_all(a), ROOT_AFTER_REDUCE_OP(b)))
POST(allgather, "9allgather" LISTS_AND_TENSORS "RKNS_16AllgatherOptionsE", to_all(torch_bytes_of_all(b)))
POST(allgather_coalesced, "19allgather_coalesced" LISTS_AND_TENSORS "RKNS_16AllgatherOptionsE", to_all(torch_bytes_of_all(b)))
POST(gather, "6gather" LISTS_AND_TENSORS "RKNS_13GatherOptionsE", collective(torch_bytes_of_all(b), root_in(c)))
POST(scatter, "7scatter" TENSORS "RS1_IS5_SaIS5_EERKNS_14ScatterOptionsE", collective(torch_bytes_of_all(a), root_in(c)))
POST_AS(TORCH_OPTIONAL, alltoall, gloo_alltoall, "8alltoall" TENSORS "S6_RKNS_15AllToAllOptionsE", to_all(torch_bytes_of_all(b)))
POST(alltoall_single, "17all_to_all_single" TENSORS_AND_SPLITS, to_all(torch_size_of(b).bytes))
POST_AS("gloo_alltoall_single", alltoall_single, gloo_alltoall_before_2_14, "13alltoall_base" TENSORS_AND_SPLITS, to_all(torch_size_of(b).bytes))
POST(barrier, "7barrierERKNS_14BarrierOptionsE", to_all(0))
POST(send, "4send" TENSORS "ii", message(GV_ROLE_POST_SEND, a, (intptr_t)b, (intptr_t)c))
POST(recv, "4recv" TENSORS "ii", message(GV_ROLE_POST_RECEIVE, a, (intptr_t)b, (intptr_t)c))
POST(recv_any, "13recvAnysource" TENSORS "i", message(GV_ROLE_POST_RECEIVE, a, GV_PEER_ANY, (intptr_t)b))

#define CONSTRUCTOR                                                                                             \
    GLOO_METHOD("C1ERKN3c1013intrusive_ptrINS_5StoreENS1_6detail34intrusive_target_default_null_typeIS3_EEEEii" \
                "NS2_INS0_7OptionsENS5_ISA_EEEE")
TORCH_WRAPPER(void, gloo_construct, CONSTRUCTOR, (void *handle, void *store, void *place, void *size, void *options)) {
    static const struct gv_function function = {"gloo::connect", GV_KIND_SETUP, NULL};
    struct gv_thread *thread = gloo_enter(&function, 0, GV_PEER_NONE);
    GLOO_CALL(thread, CONSTRUCTOR, handle, store, place, size, options);
    if (gv_tracing()) gloo_group_made(handle, (intptr_t)place, (intptr_t)size);
    if (thread) gv_leave(thread);
}

#define DESTRUCTOR(wrapper, method)                                          \
    TORCH_WRAPPER(void, wrapper, GLOO_METHOD(method), (void *handle)) {      \
        if (gv_tracing()) gloo_group_ends(handle);                           \
        TORCH_FUNCTION(__typeof__(&wrapper), GLOO_METHOD(method))(handle);   \
    }
DESTRUCTOR(gloo_delete, "D0Ev")
DESTRUCTOR(gloo_destruct, "D1Ev")

#endif
