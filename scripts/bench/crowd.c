/* crowd MOUNTS PROCESSES COMMAND...: runs the command as the only job of a host with that many of each.
 * It must be the first process of new mount and pid namespaces. The cgroup mounts come last, which is the worst case.
 */
#include "bench.h"
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

int main(int argc, char **argv) {
    CHECK(argc > 3 && getpid() == 1);
    CHECK(umount2("/sys/fs/cgroup", MNT_DETACH) == 0 && mount("tmpfs", "/sys/fs/cgroup", "tmpfs", 0, NULL) == 0);
    CHECK(chdir("/sys/fs/cgroup") == 0);
    for (int i = 0; i < atoi(argv[1]); i++) {
        char name[32];
        snprintf(name, sizeof name, "volume-%d", i);
        CHECK(mkdir(name, 0755) == 0 && mount("tmpfs", name, "tmpfs", 0, NULL) == 0);
    }
    for (const char **name = (const char *[]){"cpu", "pids", NULL}; *name; name++)
        CHECK(mkdir(*name, 0755) == 0 && mount("cgroup", *name, "cgroup", 0, *name) == 0);
    for (int i = 0; i < atoi(argv[2]); i++)
        if (!fork()) forever(NULL);
    int status;
    if (!fork()) execvp(argv[3], argv + 3), _exit(127);
    return wait(&status) < 0 || status != 0;
}
