/* The cgroups of limited.c, on cgroup v1 or v2. Each is a child of our own, so that one limited inside another gives
 * nested limits. */
#include "put.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CGROUP_DIR "/sys/fs/cgroup"
/* On v2, a cgroup whose children have limits can hold no process itself. Its processes move to a child of this name. */
#define REST "/rest"

static char groups[4][512];
static int group_count;

static int is_v2(void) { return !access(CGROUP_DIR "/cgroup.controllers", F_OK); }

/* The folder of our cgroup in the hierarchy that has this controller; "" names v2. */
static void find_own_group(const char *controller, char dir[static 448]) {
    char line[384];
    FILE *memberships = fopen("/proc/self/cgroup", "r");
    while (memberships && fgets(line, sizeof line, memberships)) {
        char *path = strchr(line, ':') + 1, *names = strsep(&path, ":");
        while (names)
            if (!strcmp(strsep(&names, ","), controller)) {
                snprintf(dir, 448, CGROUP_DIR "/%s%s", controller, strsep(&path, "\n") + !*controller);
                fclose(memberships);
                return;
            }
    }
    errx(RIG_FAILED, "needs the %s controller", controller);
}

static void move_processes(const char *from, const char *to) {
    char path[640];
    snprintf(path, sizeof path, "%s/cgroup.procs", from);
    FILE *processes = fopen(path, "r");
    for (char pid[16]; fgets(pid, sizeof pid, processes);) try_put(to, "cgroup.procs", pid); /* It may have ended. */
    fclose(processes);
}

/* Finds our v2 cgroup, and lets its children use the controller. Only a cgroup that was made for us is rearranged. */
static void delegate(const char *controller, char dir[static 448]) {
    char rest[512], enable[16];
    find_own_group("", dir);
    if (!strcmp(strrchr(dir, '/'), REST)) *strrchr(dir, '/') = '\0';
    if (strstr(dir, "/limited-") == NULL)
        errx(RIG_FAILED, "needs a delegated cgroup, which scripts/test asks systemd for");
    snprintf(rest, sizeof rest, "%s" REST, dir);
    snprintf(enable, sizeof enable, "+%s", controller);
    mkdir(rest, 0755);
    for (int tries = 0; move_processes(dir, rest), try_put(dir, "cgroup.subtree_control", enable); tries++)
        if (errno != EBUSY || tries == 100) errx(RIG_FAILED, "needs the %s controller to be delegated", controller);
}

/* Sets a limit in the new cgroup that has this controller. */
static void set_limit(const char *controller, const char *file, const char *value) {
    char own[448], dir[512];
    if (is_v2()) {
        delegate(controller, own);
    } else {
        find_own_group(controller, own);
    }
    snprintf(dir, sizeof dir, "%s/limited-%d", own, getpid());
    if (!group_count || strcmp(dir, groups[group_count - 1])) {
        rmdir(dir); /* Left by a run that was killed, and had this pid. */
        if (mkdir(dir, 0755)) err(RIG_FAILED, "needs root on cgroup v1, or a delegated cgroup on v2");
        strcpy(groups[group_count++], dir);
    }
    put(dir, file, "%s", value);
}

static void limit_quota(const char *cores) {
    char microseconds[32];
    snprintf(microseconds, sizeof microseconds, "%.0f", atof(cores) * 100000);
    set_limit("cpu", is_v2() ? "cpu.max" : "cpu.cfs_quota_us", microseconds);
}

static void limit_shares(const char *shares) {
    char weight[32]; /* As the kubelet converts it. */
    snprintf(weight, sizeof weight, "%ld", 1 + (atol(shares) - 2) * 9999 / 262142);
    set_limit("cpu", is_v2() ? "cpu.weight" : "cpu.shares", is_v2() ? weight : shares);
}

static void limit_memory(const char *size) {
    set_limit("memory", is_v2() ? "memory.max" : "memory.limit_in_bytes", size);
    set_limit("memory", is_v2() ? "memory.swap.max" : "memory.swappiness", "0");
}

static void limit_cpuset(const char *list) {
    set_limit("cpuset", "cpuset.mems", "0");
    set_limit("cpuset", "cpuset.cpus", list);
}

static void join_groups(void) {
    for (int i = 0; i < group_count; i++) put(groups[i], "cgroup.procs", "0");
}

static void remove_groups(void) {
    for (int i = 0; i < group_count; i++) {
        char rest[sizeof groups + sizeof REST];
        snprintf(rest, sizeof rest, "%s" REST, groups[i]);
        for (int tries = 0; rmdir(rest), rmdir(groups[i]) && tries < 100; tries++) usleep(20000);
    }
}
