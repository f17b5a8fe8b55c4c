/* Finds the program's MPI library, wherever it was loaded, and tells its ABI. */
#include "library.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "core/record.h"

struct abi mpi;
struct queries pmpi;
bool tables_shared = true; /* until MPI_Init tells otherwise */
pthread_mutex_t tables_mutex = PTHREAD_MUTEX_INITIALIZER;

extern struct symbol __start_gv_mpi_symbols[] __attribute__((visibility("hidden")));
extern struct symbol __stop_gv_mpi_symbols[] __attribute__((visibility("hidden")));

/* Every MPI defines it, and neither we nor the serial stand-ins for MPI do. */
#define LANDMARK "PMPI_Comm_rank"

static pthread_mutex_t binding = PTHREAD_MUTEX_INITIALIZER;
static bool bound;
static void *local_scope; /* where MPI was loaded with RTLD_LOCAL, as Python does */

static void *find(const char *name) {
    void *address = dlsym(RTLD_NEXT, name);
    return address || !local_scope ? address : dlsym(local_scope, name);
}

/* The executable's copy of a variable, if it has one, is the one in use. */
static word find_variable(const char *name) {
    void *address = dlsym(RTLD_DEFAULT, name);
    return (word)(address ? address : find(name));
}

struct nth_object {
    int remaining;
    char path[4096];
};

static int copy_nth_path(struct dl_phdr_info *object, size_t size, void *argument) {
    (void)size;
    struct nth_object *nth = argument;
    if (nth->remaining-- > 0) return 0;
    snprintf(nth->path, sizeof nth->path, "%s", object->dlpi_name);
    return 1;
}

/* The first object that reaches MPI through its dependencies. It is opened outside the iteration,
 * which holds a lock of the loader. */
static void *open_local_scope(void) {
    for (int index = 1;; index++) {
        struct nth_object nth = {.remaining = index};
        if (!dl_iterate_phdr(copy_nth_path, &nth)) return NULL;
        void *object = dlopen(nth.path, RTLD_LAZY | RTLD_NOLOAD);
        if (!object) continue;
        if (dlsym(object, LANDMARK)) return object;
        dlclose(object);
    }
}

static struct abi detect_abi(void) {
    int (*abi_version)(int *, int *) = find("PMPI_Abi_get_version");
    int major = -1, minor = -1;
    if (abi_version && abi_version(&major, &minor) == 0 && major > 0)
        return major == 1 ? (struct abi)STANDARD_ABI : (struct abi){0};
    if (find("ompi_mpi_comm_world")) {
        struct abi abi = OPEN_MPI_ABI;
        abi.comm_world = find_variable("ompi_mpi_comm_world");
        abi.comm_null = find_variable("ompi_mpi_comm_null");
        abi.datatype_null = find_variable("ompi_mpi_datatype_null");
        abi.byte = find_variable("ompi_mpi_byte");
        return abi;
    }
    /* MPICH's mpi.h spells MPI_COMM_DUP_FN so, which makes it part of the family's ABI. */
    return find("MPIR_Dup_fn") ? (struct abi)MPICH_ABI : (struct abi){0};
}

static void bind_library(void) {
#define BIND(name, ...) pmpi.name = find("PMPI_" #name);
    QUERIES(BIND)
    if (!pmpi.Type_size_x) pmpi.Type_size_x = find("PMPI_Type_size_c");
    if (pmpi.Type_size_x) mpi = detect_abi();
    for (struct symbol *symbol = __start_gv_mpi_symbols; symbol < __stop_gv_mpi_symbols; symbol++) {
        __atomic_store_n(&symbol->next[SPELLED_MPI], find(symbol->name + 1), __ATOMIC_RELEASE);
        __atomic_store_n(&symbol->next[SPELLED_PMPI], find(symbol->name), __ATOMIC_RELEASE);
    }
    bound = true;
}

/* A serial stand-in for MPI gets its calls untraced. Each library may have brought its own. */
static void *find_stand_in(struct symbol *symbol, enum spelling spelling, void *caller) {
    const char *name = symbol->name + (spelling == SPELLED_MPI);
    void *address = dlsym(RTLD_NEXT, name);
    if (address) {
        __atomic_store_n(&symbol->next[spelling], address, __ATOMIC_RELEASE);
        return address;
    }
    Dl_info place;
    void *object = dladdr(caller, &place) ? dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!object) return NULL;
    address = dlsym(object, name);
    dlclose(object);
    return address == dlsym(RTLD_DEFAULT, name) ? NULL : address;
}

void *library_resolve(struct symbol *symbol, enum spelling spelling, void *caller) {
    int saved_errno = errno;
    pthread_mutex_lock(&binding);
    if (!bound && (dlsym(RTLD_NEXT, LANDMARK) || (local_scope = open_local_scope()))) bind_library();
    void *address = bound ? symbol->next[spelling] : find_stand_in(symbol, spelling, caller);
    pthread_mutex_unlock(&binding);
    dlerror(); /* our failed look-ups are not the program's */
    errno = saved_errno;
    return address;
}

int library_lacks(const struct symbol *symbol) {
    gv_warn("The program called %s, which no loaded MPI library defines; the call returned an error.",
            symbol->name + 1);
    return mpi.family ? mpi.unsupported_operation : 1;
}

/* Binding now keeps the look-ups out of the first call, and out of a time when the program has threads. */
__attribute__((constructor)) static void bind_if_linked(void) {
    int saved_errno = errno;
    pthread_mutex_lock(&binding);
    if (!bound && dlsym(RTLD_NEXT, LANDMARK)) bind_library();
    pthread_mutex_unlock(&binding);
    dlerror();
    errno = saved_errno;
}
