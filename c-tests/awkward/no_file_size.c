/* A write to any file, the log and a file in memory too, would raise SIGXFSZ. */
#include "../check.h"
#include <sys/resource.h>

int main(void) {
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0}) == 0);
    provoke(), read_cpuinfo();
}
