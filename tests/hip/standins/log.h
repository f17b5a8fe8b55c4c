/* The stand-ins' log: the file $STANDIN_LOG, if that is set. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Logs a line that begins with the monotonic time in seconds, and returns success. */
__attribute__((format(printf, 1, 2))) static int note(const char *format, ...) {
    if (!getenv("STANDIN_LOG")) return 0;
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
