/* service KIND...: a long-running process for the command to work on. It starts a thread of each kind, prints its pid,
 * and at each SIGUSR1 starts one more thread and forks a child. It ends by itself in five minutes. */
#include "check.h"
#include <signal.h>
#include <stdint.h>

static pthread_barrier_t started;

static void start(void *(*run)(void *)) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, NULL) == 0 && pthread_detach(thread) == 0);
}

static void *idle(void *unused) { return pthread_barrier_wait(&started), forever(unused); }

static void *busy(void *unused) {
    for (pthread_barrier_wait(&started);;) {}
    return unused;
}

/* On the last CPU that it may use. */
static void *pinned(void *unused) {
    cpu_set_t mask = kernel_mask();
    int last = CPU_SETSIZE - 1;
    while (!CPU_ISSET(last, &mask)) last--;
    mask = only(last);
    CHECK(sched_setaffinity(0, sizeof mask, &mask) == 0);
    return idle(unused);
}

/* Starts its successor, and ends a little later: there are always new threads, from parents that were just new. */
static void *runner(void *unused) {
    usleep(100), start(runner), usleep(5000);
    return unused;
}

static void *relay(void *unused) { return start(runner), idle(unused); }

/* The kernel refuses to narrow such a thread's mask. */
static void *deadline(void *unused) {
    struct {
        uint32_t size, policy;
        uint64_t flags, priorities, runtime, deadline, period;
    } attr = {sizeof attr, SCHED_DEADLINE, 0, 0, 100000, 100000000, 100000000};
    CHECK(syscall(SYS_sched_setattr, 0, &attr, 0) == 0);
    return idle(unused);
}

static void *asks(void *unused) { return sysconf(_SC_NPROCESSORS_ONLN), idle(unused); }

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void *(*run)(void *);
    } kinds[] = {{"idle", idle},   {"busy", busy},         {"pinned", pinned},
                 {"relay", relay}, {"deadline", deadline}, {"asks", asks}};
    sigset_t more;
    CHECK(sigemptyset(&more) == 0 && sigaddset(&more, SIGUSR1) == 0 && sigprocmask(SIG_BLOCK, &more, NULL) == 0);
    CHECK(pthread_barrier_init(&started, NULL, argc) == 0);
    alarm(300);
    for (int arg = 1; arg < argc; arg++) {
        size_t kind = 0;
        while (strcmp(kinds[kind].name, argv[arg])) CHECK(++kind < sizeof kinds / sizeof *kinds);
        start(kinds[kind].run);
    }
    pthread_barrier_wait(&started);
    printf("%d\n", getpid()), fflush(stdout);
    for (int number; sigwait(&more, &number) == 0;) {
        start(forever);
        if (!fork()) alarm(300), forever(NULL);
    }
}
