/* What the GPU loads' two stand-ins share. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Above 32 bits, so that an address passed as an int is caught. */
#define HANDLE(number) ((void *)(0x7e0000000000 + (number)))
#define DEVICE_MEMORY HANDLE(10)
#define PINNED_MEMORY HANDLE(11)
#define STREAM HANDLE(12)
#define MODULE HANDLE(13)
#define FUNCTION HANDLE(14)

/* Logs a line that begins with the monotonic time in seconds, and returns success. */
__attribute__((format(printf, 1, 2))) static int note(const char *format, ...) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    FILE *log = fopen(getenv("STANDIN_LOG"), "a");
    va_list values;
    va_start(values, format);
    fprintf(log, "%f ", now.tv_sec + now.tv_nsec / 1e9);
    vfprintf(log, format, values);
    fputc('\n', log);
    va_end(values);
    return fclose(log);
}
