/* The program allows itself only the calls that it makes, on pain of death. Only then does it ask, pin and fork. */
#include "check.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#define ON(call, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), BPF_STMT(BPF_RET | BPF_K, action)

int main(int argc, char **argv) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        ON(sched_getaffinity, SECCOMP_RET_ALLOW),
        ON(sched_setaffinity, SECCOMP_RET_ALLOW),
        ON(write, SECCOMP_RET_ALLOW),
        ON(exit_group, SECCOMP_RET_ALLOW),
        ON(clone, SECCOMP_RET_ERRNO | EAGAIN),
        ON(execve, SECCOMP_RET_ERRNO | EACCES),
        ON(mlockall, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(argc == 2 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK((strcmp(argv[1], "prctl") ? syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter)
                                    : prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) == 0);
    cpu_set_t mask;
    CHECK(sched_getaffinity(0, sizeof mask, &mask) == 0 && sched_setaffinity(0, sizeof mask, &mask) == 0);
    CHECK(fork() == -1 && errno == EAGAIN && execv("/bin/true", argv) == -1 && syscall(SYS_mlockall, 1) == -1);
    char count[16];
    CHECK(write(1, count, (size_t)snprintf(count, sizeof count, "%d\n", CPU_COUNT(&mask))) > 0);
}
