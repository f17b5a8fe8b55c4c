/* A handle does not name one request. Open MPI and MPICH return the same one for all sends that are
 * complete at once, and a thread can get a handle whose end another thread has yet to record. Such
 * requests are told apart by the address of the program's variable; if the program has copied the
 * handle elsewhere, the thread's oldest is meant. */
#include "requests.h"

/* Shared handles cost MPI nothing, so a program can leak them without limit. We must not. */
#define MAX_SHARERS 65536
/* How far to look for a thread's own request, so that a wait takes constant time. */
#define MAX_SEARCH 64

struct handles oldest_by_handle;
struct request *spare_requests;
static struct handles sharers_by_address;

static void list_by_address(struct request *request) {
    request->listed_by_address = handles_put(&sharers_by_address, request->address, request);
}

static bool link_request(struct request *request) {
    struct request *oldest = handles_get(&oldest_by_handle, request->handle);
    request->listed_by_address = false;
    if (!oldest) {
        request->older = request->newer = request;
        request->sharers = 1;
        return handles_put(&oldest_by_handle, request->handle, request);
    }
    if (!oldest->listed_by_address) list_by_address(oldest);
    list_by_address(request);
    request->newer = oldest;
    request->older = oldest->older;
    request->older->newer = oldest->older = request;
    oldest->sharers++;
    return true;
}

static void unlink_request(struct request *request) {
    if (request->listed_by_address && handles_get(&sharers_by_address, request->address) == request)
        handles_remove(&sharers_by_address, request->address);
    if (request->newer == request) {
        handles_remove(&oldest_by_handle, request->handle);
        return;
    }
    struct request *oldest = handles_get(&oldest_by_handle, request->handle);
    oldest->sharers--;
    if (oldest == request) {
        request->newer->sharers = request->sharers;
        handles_put(&oldest_by_handle, request->handle, request->newer);
    }
    request->older->newer = request->newer;
    request->newer->older = request->older;
}

struct request *request_add_any(word handle, word address, const struct gv_thread *thread) {
    struct request *request = spare_requests ? spare_requests : tables_allocate(sizeof *request);
    if (!request) return NULL;
    if (request == spare_requests) spare_requests = request->newer;
    request->handle = handle;
    request->address = address;
    request->thread = thread;
    if (!link_request(request)) {
        request_recycle(request);
        return NULL;
    }
    struct request *oldest = request->newer;
    if (oldest->sharers > MAX_SHARERS && !oldest->comm) request_remove(oldest);
    return request;
}

struct request *request_find(word handle, word address, const struct gv_thread *thread) {
    struct request *oldest = handles_get(&oldest_by_handle, handle);
    if (!oldest || oldest->newer == oldest) return oldest;
    struct request *request = handles_get(&sharers_by_address, address);
    if (request && request->handle == handle) return request;
    request = oldest;
    for (uint32_t i = 0; i < oldest->sharers && i < MAX_SEARCH; i++, request = request->newer)
        if (request->thread == thread) return request;
    return oldest;
}

struct comm *request_remove(struct request *request) {
    unlink_request(request);
    request_recycle(request);
    return request->comm;
}

void request_rename(struct request *request, word handle) {
    unlink_request(request);
    request->handle = handle;
    if (!link_request(request)) request_recycle(request);
}
