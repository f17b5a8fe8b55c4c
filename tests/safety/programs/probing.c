/* Prints which functions seem to exist. As a library, it does so in its constructor. The program first opens the
 * libraries that its arguments name. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#define FUNCTIONS(X) \
    X(ncclGroupStart) X(ncclAlltoAll) X(cuptiSubscribe_v2) X(hsa_init) X(roctxRangePushA) X(MPI_Init) X(PMPI_Send)
#define DECLARE(name) __attribute__((weak)) int name();
#define SHOW(name) show(#name, name != NULL);

FUNCTIONS(DECLARE)

static void show(const char *name, int by_weak_reference) {
    dlerror();
    void *found = dlsym(RTLD_DEFAULT, name);
    printf("%s %d %d %d\n", name, by_weak_reference, found != NULL, dlerror() == NULL);
}

#ifdef LIBRARY
__attribute__((constructor)) static void probe(void) { FUNCTIONS(SHOW) }
#else
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) printf("opened %d\n", dlopen(argv[i], RTLD_NOW | RTLD_GLOBAL) != NULL);
    FUNCTIONS(SHOW)
}
#endif
