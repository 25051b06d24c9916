/* Prints the machine's memory, if every route gives the same total, and less than that as free. */
#include "check.h"
#include <sys/sysinfo.h>

int main(void) {
    struct sysinfo info;
    long total, free, available, page = sysconf(_SC_PAGESIZE) >> 10;
    FILE *file = fopen("/proc/meminfo", "r");
    CHECK(fscanf(file, "MemTotal: %ld kB MemFree: %ld kB MemAvailable: %ld", &total, &free, &available) == 3);
    CHECK(free < total && available > 0 && available < total);
    CHECK(sysconf(_SC_PHYS_PAGES) * page == total && sysconf(_SC_AVPHYS_PAGES) * page < total);
    CHECK(get_phys_pages() * page == total && get_avphys_pages() * page < total);
    CHECK(sysinfo(&info) == 0 && (long)(info.totalram * info.mem_unit >> 10) == total && info.freeram < info.totalram);
    printf("%ld MiB\n", total >> 10);
}
