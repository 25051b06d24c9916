/* peak COMMAND...: runs it, and prints the most threads that it had at once and its peak resident KiB.
 * It needs a pids cgroup of its own, whose high-water mark Linux keeps from 6.1. */
#include "bench.h"
#include <sys/resource.h>
#include <sys/wait.h>

static long tasks(const char *file) {
    char line[512], path[640] = "";
    long count;
    FILE *groups = fopen("/proc/self/cgroup", "r");
    while (fgets(line, sizeof line, groups))
        if (strstr(line, ":pids:"))
            snprintf(path, sizeof path, "/sys/fs/cgroup/pids%s/%s", strtok(strchr(line, '/'), "\n"), file);
    CHECK(fscanf(fopen(path, "r"), "%ld", &count) == 1);
    return count;
}

int main(int argc, char **argv) {
    long others = tasks("pids.current");
    struct rusage usage;
    int status;
    CHECK(argc > 1);
    if (!fork()) execvp(argv[1], argv + 1), _exit(127);
    CHECK(wait4(-1, &status, 0, &usage) > 0 && status == 0);
    printf("peak %ld %ld\n", tasks("pids.peak") - others, usage.ru_maxrss);
}
