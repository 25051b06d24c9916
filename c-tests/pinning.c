/* What a program sees of its own pins. */
#include "check.h"
#include <signal.h>
#include <sys/wait.h>

static char stack[1 << 18] __attribute__((aligned(4096)));
static pthread_barrier_t pinned;

static void pin_to(cpu_set_t mask) { CHECK(sched_setaffinity(0, sizeof mask, &mask) == 0); }

static void print_kernel_mask(void) {
    cpu_set_t mask = kernel_mask();
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &mask)) printf("%d ", cpu);
    puts("");
}

static void *knows_its_number(void *number) {
    pthread_barrier_wait(&pinned);
    CHECK(sched_getcpu() == (long)number);
    return NULL;
}

/* Eight threads on fewer CPUs, pinned by their creator: half through the attribute, half afterwards. */
static void told_own_number(void) {
    pthread_t threads[8];
    pthread_barrier_init(&pinned, NULL, 9);
    for (long i = 0; i < 8; i++) {
        pthread_attr_t attributes;
        cpu_set_t wanted = only(i);
        pthread_attr_init(&attributes);
        if (i % 2) pthread_attr_setaffinity_np(&attributes, sizeof wanted, &wanted);
        CHECK(pthread_create(&threads[i], &attributes, knows_its_number, (void *)i) == 0);
        if (i % 2 == 0) CHECK(pthread_setaffinity_np(threads[i], sizeof wanted, &wanted) == 0);
    }
    pthread_barrier_wait(&pinned);
    for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
}

static void *has_its_attributes(void *argument) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    CHECK((char *)&blocked > stack && (char *)&blocked < stack + sizeof stack && sigismember(&blocked, SIGUSR1));
    CHECK(pthread_join(pthread_self(), NULL) == EINVAL);
    return pthread_barrier_wait(&pinned), argument;
}

static void attributes_kept(void) {
    pthread_t thread;
    pthread_attr_t attributes;
    cpu_set_t wanted = only(50), after;
    sigset_t blocked;
    sigemptyset(&blocked), sigaddset(&blocked, SIGUSR1), pthread_barrier_init(&pinned, NULL, 2);
    pthread_attr_init(&attributes), pthread_attr_setaffinity_np(&attributes, sizeof wanted, &wanted);
    pthread_attr_setstack(&attributes, stack, sizeof stack), pthread_attr_setsigmask_np(&attributes, &blocked);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    CHECK(pthread_create(&thread, &attributes, has_its_attributes, NULL) == 0);
    pthread_barrier_wait(&pinned), pthread_attr_getaffinity_np(&attributes, sizeof after, &after);
    CHECK(CPU_EQUAL(&after, &wanted));
}

/* Asks, then pins to each number below the count. */
static void count_as_range(void) {
    for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++) pin_to(only(cpu)), print_kernel_mask();
}

static void other_process(void) {
    cpu_set_t wanted = only(0);
    pid_t child = fork();
    if (!child) forever(NULL);
    sysconf(_SC_NPROCESSORS_ONLN);
    int error = sched_setaffinity(child, sizeof wanted, &wanted) ? errno : 0;
    kill(child, SIGKILL), wait(NULL);
    CHECK(error == EINVAL);
}

/* Saves its mask; then, for each command in CHANGES, runs that, writes the mask back, pins, and writes it back again.
 */
static void changed_cpuset(void) {
    cpu_set_t saved, seen;
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    CHECK(sched_getaffinity(0, sizeof saved, &saved) == 0);
    for (char *change = strtok(getenv("CHANGES"), ";"); change; change = strtok(NULL, ";")) {
        CHECK(system(change) == 0);
        CHECK(sysconf(_SC_NPROCESSORS_ONLN) == count && sched_getcpu() < count);
        pin_to(saved), print_kernel_mask();
        CHECK(sched_getaffinity(0, sizeof seen, &seen) == 0 && CPU_COUNT(&seen) <= count);
        pin_to(only(1)), CHECK(sched_getcpu() == 1), pin_to(saved), print_kernel_mask();
    }
}

int main(int argc, char **argv) {
    static const struct behaviour all[] = {BEHAVIOUR(told_own_number), BEHAVIOUR(attributes_kept),
                                           BEHAVIOUR(count_as_range),  BEHAVIOUR(other_process),
                                           BEHAVIOUR(changed_cpuset),  {0}};
    return run_named(all, argc, argv);
}
