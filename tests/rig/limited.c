/* Runs a command under the limits that containers and batch systems set.
 * An ordinary user needs user namespaces and, for a cgroup's limits, a delegated one on v2.
 * Every limit is the kernel's own, except --host-cpus: that one fakes the CPU files in a
 * private mount namespace and answers the affinity system calls from a seccomp supervisor. */
#define _GNU_SOURCE
#include "cgroups.h"
#include "put.h"
#include <errno.h>
#include <getopt.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CPU_DIR "/sys/devices/system/cpu"

/* cpu_set_t stops at 1,024 CPUs. */
typedef struct {
    unsigned long words[4096 / 64];
} mask_t;
#define ADD_CPU(cpu, mask) ((mask)->words[(cpu) / 64 % 64] |= 1ul << (cpu) % 64)

static const char USAGE[] = "usage: limited [OPTION]... -- COMMAND [ARG]...\n"
                            "  --pids N        pids.max, as podman --pids-limit\n"
                            "  --quota CORES   CFS quota, as docker --cpus\n"
                            "  --cpuset LIST   as docker --cpuset-cpus\n"
                            "  --weight N      cpu.shares, as a Kubernetes request: 1024 for each CPU\n"
                            "  --memory SIZE   as docker --memory, with no swap\n"
                            "  --nproc N       ulimit -u, under an unused uid or in a user namespace\n"
                            "  --deny CALLS    these system calls, with commas between, get EPERM from seccomp\n"
                            "  --kill CALLS    these kill the process\n"
                            "  --host-cpus N   pretend the host has N CPUs; --cpuset then picks among those\n"
                            "  --smt N         threads to a core on that host: CPU i is on core i mod (CPUs / N)\n";

static void parse_list(const char *text, mask_t *set) {
    *set = (mask_t){0};
    for (char *end; *text; text = end + (*end == ',')) {
        long first = strtol(text, &end, 10), last = first;
        if (end == text) errx(RIG_FAILED, "not a CPU list: %s", text);
        if (*end == '-') last = strtol(end + 1, &end, 10);
        for (; first <= last; first++) ADD_CPU(first, set);
    }
}

/* Every `step`th CPU from `first`, in the kernel's two forms: a mask in `name`, and a list in `name`_list. */
static void put_cpus(const char *dir, const char *name, int first, int step, int cpus) {
    char mask[4096 / 32 * 9 + 1], list[4096], list_name[64], *end = mask;
    for (int word = (cpus - 1) / 32; word >= 0; word--) {
        unsigned bits = 0;
        for (int cpu = first; cpu < cpus; cpu += step) bits |= (unsigned)(cpu / 32 == word) << cpu % 32;
        end += sprintf(end, "%08x%c", bits, word ? ',' : '\n');
    }
    end = list + sprintf(list, "%d", first);
    if (step == 1 && cpus > 1) sprintf(end, "-%d", cpus - 1);
    for (int cpu = first + step; step > 1 && cpu < cpus; cpu += step) end += sprintf(end, ",%d", cpu);
    snprintf(list_name, sizeof list_name, "%s_list", name);
    put(dir, name, "%s", mask);
    put(dir, list_name, "%s\n", list);
}

/* The files of a one-socket host, numbered as on x86: every core's first thread, then every core's second. */
static void fake_cpu_files(int cpus, int cores) {
    if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        mount("tmpfs", CPU_DIR, "tmpfs", 0, "mode=755"))
        err(RIG_FAILED, "private mount of " CPU_DIR);
    char stanza[8192] = "", line[4096], dir[128];
    FILE *real = fopen("/proc/cpuinfo", "r");
    while (fgets(line, sizeof line, real) && line[0] != '\n')
        if (!strstr(line, "processor\t") && !strstr(line, "core id") && !strstr(line, "apicid") &&
            !strstr(line, "siblings") && !strstr(line, "cpu cores"))
            strcat(stanza, line);
    fclose(real);
    put(CPU_DIR, "online", "0-%d\n", cpus - 1);
    put(CPU_DIR, "possible", "0-%d\n", cpus - 1);
    put(CPU_DIR, "present", "0-%d\n", cpus - 1);
    put(CPU_DIR, "kernel_max", "%d\n", cpus > 1024 ? 4095 : 1023);
    put(CPU_DIR, ".stat", "cpu  %d 0 %d %d 0 0 0 0 0 0\n", cpus, cpus, cpus);
    for (int cpu = 0; cpu < cpus; cpu++) {
        put(CPU_DIR, ".cpuinfo",
            "processor\t: %d\n%score id\t\t: %d\napicid\t\t: %d\n"
            "siblings\t: %d\ncpu cores\t: %d\n\n",
            cpu, stanza, cpu % cores, cpu, cpus, cores);
        put(CPU_DIR, ".stat", "cpu%d 1 0 1 1 0 0 0 0 0 0\n", cpu);
        snprintf(dir, sizeof dir, CPU_DIR "/cpu%d", cpu);
        mkdir(dir, 0755);
        mkdir(strcat(dir, "/topology"), 0755);
        put(dir, "core_id", "%d\n", cpu % cores);
        put(dir, "physical_package_id", "0\n");
        put_cpus(dir, "thread_siblings", cpu % cores, cores, cpus);
        put_cpus(dir, "core_cpus", cpu % cores, cores, cpus);
        put_cpus(dir, "core_siblings", 0, 1, cpus);
        put_cpus(dir, "package_cpus", 0, 1, cpus);
    }
    put(CPU_DIR, ".stat", "intr 0\nctxt 0\nbtime 1700000000\nprocesses 1\nprocs_running 1\nprocs_blocked 0\n");
    if (mount(CPU_DIR "/.cpuinfo", "/proc/cpuinfo", NULL, MS_BIND, NULL) ||
        mount(CPU_DIR "/.stat", "/proc/stat", NULL, MS_BIND, NULL))
        err(RIG_FAILED, "bind mount over /proc");
}

static mask_t allowed;
static struct pin {
    pid_t tid;
    mask_t mask;
} pins[16384];
static size_t pin_count;

/* A task that never set a mask has its process's, else its parent's. */
static const mask_t *mask_of(pid_t tid) {
    for (size_t i = pin_count; i--;)
        if (pins[i].tid == tid) return &pins[i].mask;
    char line[256];
    pid_t tgid = 0, parent = 0;
    snprintf(line, sizeof line, "/proc/%d/status", tid);
    FILE *status = fopen(line, "r");
    if (!status) return &allowed;
    while (fgets(line, sizeof line, status)) sscanf(line, "Tgid: %d", &tgid), sscanf(line, "PPid: %d", &parent);
    fclose(status);
    return mask_of(tgid != tid ? tgid : parent);
}

/* Returns what the system call would: a length, 0, or a negated error. */
static long answer(const struct seccomp_notif *call, int cpus) {
    pid_t tid = (pid_t)call->data.args[0] ?: (pid_t)call->pid;
    size_t given = (unsigned)call->data.args[1], size = (cpus + 63) / 64 * 8;
    mask_t mask = {0};
    struct iovec here = {&mask, given < size ? given : size};
    struct iovec there = {(void *)call->data.args[2], here.iov_len};
    if (kill(tid, 0) && errno == ESRCH) return -ESRCH;
    if (call->data.nr == SYS_sched_getaffinity) {
        if (given < size || given % 8) return -EINVAL;
        mask = *mask_of(tid);
        return process_vm_writev(call->pid, &here, 1, &there, 1, 0) < 0 ? -EFAULT : (long)size;
    }
    if (process_vm_readv(call->pid, &here, 1, &there, 1, 0) < 0) return -EFAULT;
    unsigned long any = 0;
    for (size_t i = 0; i < size / 8; i++) any |= mask.words[i] &= allowed.words[i];
    if (!any) return -EINVAL;
    if (pin_count == sizeof pins / sizeof *pins) return -ENOMEM;
    pins[pin_count++] = (struct pin){tid, mask};
    return 0;
}

static void supervise(pid_t child, int channel, int cpus) {
    int pidfd = syscall(SYS_pidfd_open, child, 0), theirs;
    if (read(channel, &theirs, sizeof theirs) != sizeof theirs) return;
    int calls = syscall(SYS_pidfd_getfd, pidfd, theirs, 0);
    if (calls < 0 || write(channel, "", 1) != 1) err(RIG_FAILED, "seccomp supervisor");
    for (struct pollfd fds[] = {{calls, POLLIN, 0}, {pidfd, POLLIN, 0}}; !fds[1].revents;) {
        if (poll(fds, 2, -1) <= 0 || !(fds[0].revents & POLLIN)) continue;
        struct seccomp_notif call = {0};
        if (ioctl(calls, SECCOMP_IOCTL_NOTIF_RECV, &call)) continue;
        long result = answer(&call, cpus);
        struct seccomp_notif_resp reply = {call.id, result < 0 ? 0 : result, result < 0 ? result : 0, 0};
        ioctl(calls, SECCOMP_IOCTL_NOTIF_SEND, &reply);
    }
}

/* From libseccomp, which nearly every host has. Its header is rarer, so the filter is built here. */
int seccomp_syscall_resolve_name(const char *name);

static void add_rules(struct sock_fprog *program, const char *calls, unsigned action) {
    for (char *name = calls ? strtok(strdup(calls), ",") : NULL; name; name = strtok(NULL, ",")) {
        int number = seccomp_syscall_resolve_name(name);
        if (number == -1 || program->len + 3 > BPF_MAXINSNS) errx(RIG_FAILED, "cannot filter %s", name);
        program->filter[program->len++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1);
        program->filter[program->len++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action);
    }
}

static void load_filter(int host_cpus, const char *denied, const char *fatal, int channel) {
    struct sock_filter code[BPF_MAXINSNS] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    struct sock_fprog program = {1, code};
    add_rules(&program, denied, SECCOMP_RET_ERRNO | EPERM);
    add_rules(&program, fatal, SECCOMP_RET_KILL_PROCESS);
    if (host_cpus) add_rules(&program, "sched_getaffinity,sched_setaffinity", SECCOMP_RET_USER_NOTIF);
    code[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int calls =
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, host_cpus ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0, &program);
    if (calls < 0) err(RIG_FAILED, "needs seccomp");
    if (!host_cpus) return;
    char taken;
    if (write(channel, &calls, sizeof calls) < 0 || read(channel, &taken, 1) != 1) exit(RIG_FAILED);
    close(calls);
}

/* There an ordinary user may mount until exec, and has a task count of their own. */
static void enter_user_namespace(void) {
    unsigned uid = getuid(), gid = getgid();
    if (unshare(CLONE_NEWUSER) || try_put("/proc/self", "setgroups", "deny")) err(RIG_FAILED, "needs user namespaces");
    put("/proc/self", "uid_map", "%u %u 1", uid, uid);
    put("/proc/self", "gid_map", "%u %u 1", gid, gid);
}

static void become_limited_user(rlim_t nproc) {
    uid_t uid = 1000000 + getpid();
    if (setrlimit(RLIMIT_NPROC, &(struct rlimit){nproc, nproc})) err(RIG_FAILED, "--nproc");
    if (!getuid() && (setgroups(0, NULL) || setgid(uid) || setuid(uid))) err(RIG_FAILED, "--nproc");
    setenv("HOME", "/tmp", 1);
}

static pid_t child;
static void forward(int number) { kill(child, number); }

int main(int argc, char **argv) {
    static const struct option options[] = {{"pids", 1, 0, 'p'},
                                            {"quota", 1, 0, 'q'},
                                            {"cpuset", 1, 0, 'c'},
                                            {"nproc", 1, 0, 'u'},
                                            {"deny", 1, 0, 'd'},
                                            {"kill", 1, 0, 'k'},
                                            {"host-cpus", 1, 0, 'w'},
                                            {"smt", 1, 0, 't'},
                                            {"weight", 1, 0, 's'},
                                            {"memory", 1, 0, 'm'},
                                            {0}};
    const char *value[128] = {0};
    for (int key; (key = getopt_long(argc, argv, "+", options, NULL)) != -1;) value[key] = key == '?' ? "" : optarg;
    if (value['?'] || optind == argc) return fputs(USAGE, stderr), RIG_FAILED;
    int host_cpus = value['w'] ? atoi(value['w']) : 0, smt = value['t'] ? atoi(value['t']) : 1, channel[2], status;
    if (smt < 1 || smt > 8 || host_cpus % smt) errx(RIG_FAILED, "--smt must be 1 to 8, and divide --host-cpus");

    if (value['p']) set_limit("pids", "pids.max", value['p']);
    if (value['q']) limit_quota(value['q']);
    if (value['s']) limit_shares(value['s']);
    if (value['m']) limit_memory(value['m']);
    if (host_cpus) {
        for (int cpu = 0; cpu < host_cpus; cpu++) ADD_CPU(cpu, &allowed);
        if (value['c']) parse_list(value['c'], &allowed);
    } else if (value['c']) {
        limit_cpuset(value['c']);
    }

    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel);
    if ((child = fork()) < 0) err(RIG_FAILED, "fork");
    if (!child) {
        join_groups();
        if (getuid() && (host_cpus || value['u'])) enter_user_namespace();
        if (host_cpus) fake_cpu_files(host_cpus, host_cpus / smt);
        if (host_cpus || value['d'] || value['k']) load_filter(host_cpus, value['d'], value['k'], channel[1]);
        if (value['u']) become_limited_user(atol(value['u']));
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execvp(argv[optind], argv + optind);
        err(127, "%s", argv[optind]);
    }
    close(channel[1]);
    signal(SIGTERM, forward);
    signal(SIGINT, forward);
    if (host_cpus) supervise(child, channel[0], host_cpus);
    waitpid(child, &status, 0);
    remove_groups();
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
