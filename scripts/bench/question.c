/* Prints the seconds that the first question takes, the private dirty KiB after it, and the answer. */
#include "bench.h"

int main(void) {
    double began = now();
    long cpus = sysconf(_SC_NPROCESSORS_ONLN);
    double took = now() - began;
    printf("%.9f %ld %ld\n", took, own_figure("/proc/self/smaps_rollup", "Private_Dirty:"), cpus);
}
