/* healthy_cgroups COUNT CPU PIDS MEMORY: makes that many cgroups in each of those folders, which on cgroup v2 are one.
 * Each has limits that are never reached, and a process that sleeps for five minutes. */
#include "check.h"
#include <sys/stat.h>

static int put(const char *folder, int group, const char *file, const char *value) {
    char path[512];
    snprintf(path, sizeof path, "%s/ok%d", folder, group);
    CHECK(mkdir(path, 0755) == 0 || errno == EEXIST);
    snprintf(path, sizeof path, "%s/ok%d/%s", folder, group, file);
    int descriptor = open(path, O_WRONLY);
    return descriptor >= 0 && write(descriptor, value, strlen(value)) > 0 && close(descriptor) == 0;
}

int main(int argc, char **argv) {
    CHECK(argc == 5);
    for (int group = 0; group < atoi(argv[1]); group++) {
        CHECK(put(argv[2], group, "cpu.max", "100000") || put(argv[2], group, "cpu.cfs_quota_us", "100000"));
        CHECK(put(argv[3], group, "pids.max", "100"));
        CHECK(put(argv[4], group, "memory.max", "64M") || put(argv[4], group, "memory.limit_in_bytes", "64M"));
        char pid[16];
        pid_t child = fork();
        if (child == 0) close(1), close(2), sleep(300), _exit(0);
        CHECK(child > 0 && snprintf(pid, sizeof pid, "%d", child) > 0);
        for (int folder = 2; folder < 5; folder++) {
            if (folder == 2 || strcmp(argv[folder], argv[2])) CHECK(put(argv[folder], group, "cgroup.procs", pid));
        }
    }
}
