/* Asks for the CPU count by every route, checks that they agree, and prints it. */
#include "check.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/sysinfo.h>

static int in_list(FILE *file) {
    int count = 0, first, last;
    for (CHECK(file); fscanf(file, "%d", &first) == 1; fgetc(file))
        count += fscanf(file, "-%d", &last) == 1 ? last - first + 1 : 1;
    return fclose(file), count;
}

static int in_cpuinfo(FILE *file) {
    static char line[8192];
    int count = 0;
    for (CHECK(file); fgets(line, sizeof line, file);) count += !strncmp(line, "processor", 9);
    return fclose(file), count;
}

int main(void) {
    static unsigned long words[128];
    cpu_set_t *mask = (cpu_set_t *)words;
    const char *online = "/sys/devices/system/cpu/online";
    int count = sysconf(_SC_NPROCESSORS_ONLN), folder = open("/sys/devices/system/cpu", O_RDONLY);
    CHECK(get_nprocs() == count);
    CHECK(sched_getaffinity(0, sizeof words, mask) == 0 && CPU_COUNT_S(sizeof words, mask) == count);
    CHECK(sched_getaffinity(getpid(), sizeof words, mask) == 0 && CPU_COUNT_S(sizeof words, mask) == count);
    CHECK(pthread_getaffinity_np(pthread_self(), sizeof words, mask) == 0 && CPU_COUNT_S(sizeof words, mask) == count);
    CHECK(syscall(SYS_sched_getaffinity, 0, sizeof words, mask) > 0 && CPU_COUNT_S(sizeof words, mask) == count);
    CHECK(in_list(fopen(online, "r")) == count && in_list(fopen("/sys/devices/system/cpu/present", "re")) == count);
    CHECK(in_cpuinfo(fopen("/proc/cpuinfo", "r")) == count && in_cpuinfo(fopen("/proc/self/../cpuinfo", "r")) == count);

    for (const char **name = (const char *[]){"open", "open64", "__open_2", "__open64_2", NULL}; *name; name++)
        CHECK(in_list(fdopen(((int (*)(const char *, int))dlsym(RTLD_DEFAULT, *name))(online, O_RDONLY), "r")) ==
              count);
    for (const char **name = (const char *[]){"openat", "openat64", "__openat_2", "__openat64_2", NULL}; *name; name++)
        CHECK(in_list(fdopen(((int (*)(int, const char *, int))dlsym(RTLD_DEFAULT, *name))(folder, "online", O_RDONLY),
                             "r")) == count);
    CHECK(in_list(((FILE * (*)(const char *, const char *)) dlsym(RTLD_DEFAULT, "fopen64"))(online, "r")) == count);

    unsigned cpu;
    CHECK(sched_getcpu() < count && syscall(SYS_getcpu, &cpu, NULL, NULL) == 0 && (int)cpu < count);
    CHECK(((int (*)(unsigned *, unsigned *))dlsym(RTLD_DEFAULT, "getcpu"))(&cpu, NULL) == 0 && (int)cpu < count);
    printf("%d\n", count);
}
