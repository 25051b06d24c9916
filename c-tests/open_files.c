/* Under a limit of 1073741816 open files: prints what each route gives, and what becomes of limits that it sets. */
#include "check.h"
#include <sys/resource.h>

static void show_real(void) { fflush(stdout), CHECK(!system("prlimit --nofile --noheadings --raw -o SOFT,HARD")); }

int main(void) {
    struct rlimit a, b, c, d, other;
    struct rlimit64 e, f;
    CHECK(!getrlimit(RLIMIT_NOFILE, &a) && !prlimit(getpid(), RLIMIT_NOFILE, NULL, &b));
    CHECK(!syscall(SYS_getrlimit, RLIMIT_NOFILE, &c) && !syscall(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &d));
    CHECK(!getrlimit64(RLIMIT_NOFILE, &e) && !prlimit64(0, RLIMIT_NOFILE, NULL, &f));
    void *routes[] = {&b, &c, &d, &e, &f};
    for (int route = 0; route < 5; route++) CHECK(!memcmp(routes[route], &a, sizeof a));
    CHECK(sysconf(_SC_OPEN_MAX) == (long)a.rlim_cur && getdtablesize() == (long)a.rlim_cur);
    CHECK(!prlimit(getppid(), RLIMIT_NOFILE, NULL, &other));
    printf("%lu %lu, its parent %lu\n", a.rlim_cur, a.rlim_max, other.rlim_max);

    CHECK(setrlimit(RLIMIT_NOFILE, (void *)8) == -1 && errno == EFAULT);
    CHECK(!setrlimit(RLIMIT_NOFILE, &a) && !setrlimit64(RLIMIT_NOFILE, &e) && !prlimit(0, RLIMIT_NOFILE, &a, &b));
    CHECK(!syscall(SYS_setrlimit, RLIMIT_NOFILE, &a) && !syscall(SYS_prlimit64, 0, RLIMIT_NOFILE, &a, NULL));
    show_real();
    CHECK(!setrlimit(RLIMIT_NOFILE, &other) && !getrlimit(RLIMIT_NOFILE, &a));
    printf("%lu %lu\n", a.rlim_cur, a.rlim_max);
    CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 1 << 20}));
    show_real();
}
