/* Shared by the benchmark's programs. Each prints a line of figures for each round; benchmark.py does the statistics.
 */
#include "../../c-tests/check.h"

static inline int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}

/* The number after `key` in a file of /proc/self. It allocates nothing. */
static inline long own_figure(const char *path, const char *key) {
    static char text[4096];
    int file = syscall(SYS_openat, -1, path, 0);
    CHECK(read(file, text, sizeof text - 1) > 0 && close(file) == 0);
    return atol(strstr(text, key) + strlen(key));
}
