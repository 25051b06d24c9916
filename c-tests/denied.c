/* Makes one watched call. Exit status 0 means that it succeeded. */
#include "check.h"
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>

static char data[1 << 20] __attribute__((aligned(4096)));
static struct iovec byte = {data, 1};
static const struct sched_param priority = {.sched_priority = 10};

static pid_t start_peer(void (*prepare)(void)) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    pid_t peer = fork();
    if (!peer) prepare(), prctl(PR_SET_PDEATHSIG, SIGKILL), close(ends[1]), forever(NULL);
    CHECK(close(ends[1]) == 0 && read(ends[0], data, 1) == 0);
    return peer;
}

static void as_is(void) {}
static void own_namespace(void) { CHECK(getenv("SHARED") || unshare(CLONE_NEWUSER) == 0); }
static void read_from(pid_t peer) { CHECK(process_vm_readv(peer, &byte, 1, &byte, 1, 0) == 1); }

static void read_peer(void) { read_from(start_peer(as_is)); }
static void write_peer(void) { CHECK(process_vm_writev(start_peer(as_is), &byte, 1, &byte, 1, 0) == 1); }
static void read_parent(void) { read_from(getppid()); }

/* Yama lets a process read its own descendants, so the reader is a child too. */
static void read_sibling(void) {
    int status;
    pid_t peer = start_peer(as_is);
    if (!fork()) read_from(peer), exit(0);
    CHECK(wait(&status) > 0 && status == 0);
}

static void read_other_namespace(void) {
    pid_t peer = start_peer(own_namespace);
    own_namespace(), read_from(peer);
}

static void bind_to(unsigned long nodes) {
    CHECK(syscall(SYS_mbind, data, 4096, 2 /* MPOL_BIND */, &nodes, 64, 0) == 0);
}
static void bind_node_0(void) { bind_to(1); }
static void bind_node_1(void) { bind_to(2); }
static void policy(void) { CHECK(syscall(SYS_set_mempolicy, 0, NULL, 0) == 0); }
static void lock(void) { CHECK(mlock(data, sizeof data) == 0); }
static void lock_all(void) { CHECK(mlockall(MCL_CURRENT) == 0); }
static void scheduler(void) { CHECK(sched_setscheduler(0, SCHED_FIFO, &priority) == 0); }
static void thread_scheduler(void) { CHECK(pthread_setschedparam(pthread_self(), SCHED_RR, &priority) == 0); }
static void wrong_priority(void) { CHECK(sched_setscheduler(0, SCHED_OTHER, &priority) == 0); }

static void pin(void) {
    cpu_set_t mask = kernel_mask();
    CHECK(sched_setaffinity(0, sizeof mask, &mask) == 0);
}

int main(int argc, char **argv) {
    static const struct behaviour all[] = {BEHAVIOUR(read_peer),
                                           BEHAVIOUR(write_peer),
                                           BEHAVIOUR(read_parent),
                                           BEHAVIOUR(read_other_namespace),
                                           BEHAVIOUR(read_sibling),
                                           BEHAVIOUR(bind_node_0),
                                           BEHAVIOUR(bind_node_1),
                                           BEHAVIOUR(policy),
                                           BEHAVIOUR(lock),
                                           BEHAVIOUR(lock_all),
                                           BEHAVIOUR(scheduler),
                                           BEHAVIOUR(thread_scheduler),
                                           BEHAVIOUR(wrong_priority),
                                           BEHAVIOUR(pin),
                                           {0}};
    return run_named(all, argc, argv);
}
