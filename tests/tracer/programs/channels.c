/* Waits on a pipe, a socket and in a signal handler, and then writes many files. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "marks.h"

#define LATE_US 100000

static char block[1 << 17]; /* more than a pipe holds */
static int output[2], input[2], sockets[2];

static void *answer_late(void *unused) {
    static char taken[sizeof block];
    usleep(LATE_US);
    for (size_t bytes = 0; bytes < sizeof block;) bytes += read(output[0], taken, sizeof taken);
    usleep(LATE_US);
    write(sockets[1], "x", 1);
    usleep(LATE_US);
    write(input[1], "x", 1);
    return unused;
}

static void handle(int number) { read(input[0], &number, 1); }

static void save(const char *path) {
    int fd = open(path, O_WRONLY | O_CREAT, 0600);
    write(fd, block, 16384);
    close(fd);
}

int main(void) {
    pthread_t peer;
    pipe(output), pipe(input), socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
    dup2(output[1], STDOUT_FILENO);
    signal(SIGUSR1, handle);
    BEGIN("channels");
    pthread_create(&peer, NULL, answer_late, NULL);
    fwrite(block, sizeof block, 1, stdout), fflush(stdout); /* full pipe */
    read(sockets[0], block, 1); /* socket */
    raise(SIGUSR1);
    mkdir("samples", 0700), mkdir("samples/wandb.key=hunter2,lr=0.1", 0700);
    char path[64];
    for (int i = 0; i < 300; i++) sprintf(path, "samples/%d.bin", i), save(path);
    save("samples/wandb.key=hunter2,lr=0.1/ckpt.bin");
    END();
    return 0;
}
