/* Prints the load for each CPU by every route, in thousandths. */
#include "check.h"
#include <sys/sysinfo.h>

int main(void) {
    double cpus = sysconf(_SC_NPROCESSORS_ONLN), loads[3], in_file;
    struct sysinfo system;
    FILE *file = fopen("/proc/loadavg", "r");
    CHECK(getloadavg(loads, 3) == 3 && sysinfo(&system) == 0 && fscanf(file, "%lf", &in_file) == 1);
    printf("%.0f %.0f %.0f\n", loads[0] * 1000 / cpus, system.loads[0] / 65.536 / cpus, in_file * 1000 / cpus);
}
