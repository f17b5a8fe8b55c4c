/* Runs the main function of a library that it loads with local scope, as Python loads PyTorch. */
#include <dlfcn.h>

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    return library ? ((int (*)(int, char **))dlsym(library, "main"))(argc - 1, argv + 1) : 3;
}
