/* Marks regions, and then does what its argument names. Every scenario starts with five steps. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void (*begin)(const char *, int64_t), (*end)(void);

static void steps(long count) {
    while (count--) begin("step", 7), end();
}

static long long clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void *take_steps(void *unused) { return steps(5), unused; }

static void *compute(void *unused) {
    long long until_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 100000000;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < until_ns) continue;
    return unused;
}

static void sleep_then_contend(void) {
    begin("sleep", 0), usleep(100000), end();
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_t rival;
    begin("contend", 0);
    pthread_create(&rival, NULL, compute, NULL);
    compute(NULL);
    end();
    pthread_join(rival, NULL);
}

static void touch_pages(void) {
    size_t page = getpagesize();
    char *memory = mmap(NULL, 300 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, 300 * page, MADV_NOHUGEPAGE);
    begin("touch", 0);
    for (int i = 0; i < 300; i++) memory[i * page] = 1;
    end();
}

static void reuse_descriptors(void) {
    usleep(100000);
    for (int fd = 3; fd < 1024; fd++) close(fd);
    int own = open("own", O_WRONLY | O_CREAT, 0600);
    for (int fd = own + 1; fd < 800; fd++) dup2(own, fd);
    steps(5);
}

int main(int argc, char **argv) {
    begin = dlsym(RTLD_DEFAULT, "gvarp_region_begin");
    end = dlsym(RTLD_DEFAULT, "gvarp_region_end");
    steps(5);
#define SCENARIO(name) if (argc > 1 && !strcmp(argv[1], name))
    SCENARIO("loop") steps(50000);
    SCENARIO("callers") steps(5);
    SCENARIO("samples") sleep_then_contend();
    SCENARIO("faults") touch_pages();
    SCENARIO("descriptors") reuse_descriptors();
    SCENARIO("_exit") _exit(0);
    SCENARIO("exec") execlp("true", "true", NULL);
    SCENARIO("pthread_exit") pthread_exit(NULL);
    SCENARIO("kill") sleep(2), raise(SIGKILL);
    SCENARIO("clock") {
        usleep(200000);
        long long before_ns = clock_ns(CLOCK_MONOTONIC);
        steps(1);
        printf("%lld %lld\n", before_ns, clock_ns(CLOCK_MONOTONIC));
    }
    SCENARIO("threads") for (int i = 0; i < 1500; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, take_steps, NULL);
        pthread_join(thread, NULL);
    }
    return 0;
}
