/* Threads that wait for room under a task limit. */
#include "check.h"
#include "wave.h"
#include <dlfcn.h>
#include <signal.h>

enum { CREATORS = 6, TOTAL = 300 };
static int made[CREATORS], total;
static volatile int signals, reached;
static pthread_barrier_t start;

static void *brief(void *argument) { return usleep(3000), argument; }
static void *slow(void *argument) { return usleep(300000), argument; }

static int start_detached(void *(*run)(void *)) {
    pthread_t thread;
    return pthread_create(&thread, NULL, run, NULL) ?: pthread_detach(thread);
}

static void *creator(void *count) {
    pthread_barrier_wait(&start);
    for (; __sync_fetch_and_add(&total, 1) < TOTAL; ++*(int *)count) CHECK(start_detached(brief) == 0);
    return NULL;
}

/* Six creators compete for two free tasks, each as fast as it can. */
static void none_starves(void) {
    pthread_t creators[CREATORS];
    pthread_barrier_init(&start, NULL, CREATORS);
    for (int i = 0; i < CREATORS; i++) CHECK(pthread_create(&creators[i], NULL, creator, &made[i]) == 0);
    for (int i = 0; i < CREATORS; i++) pthread_join(creators[i], NULL);
    for (int i = 0; i < CREATORS; i++) printf("%d\n", made[i]), CHECK(made[i] >= TOTAL / CREATORS / 4);
}

static void count_signal(int number) { signals += number > 0; }

static void signalled(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal}, NULL);
    sigset_t alarm_only;
    sigemptyset(&alarm_only), sigaddset(&alarm_only, SIGALRM), pthread_sigmask(SIG_BLOCK, &alarm_only, NULL);
    CHECK(start_detached(slow) == 0);
    pthread_sigmask(SIG_UNBLOCK, &alarm_only, NULL), ualarm(500, 500), errno = EDOM;
    CHECK(start_detached(brief) == 0 && errno == EDOM && signals > 0);
}

static void *cancelled_creator(void *argument) {
    pthread_cancel(pthread_self());
    reached = start_detached(brief) == 0;
    return pthread_testcancel(), argument;
}

static void cancelled(void) {
    CHECK(start_detached(slow) == 0);
    CHECK(in_thread(cancelled_creator, NULL) == PTHREAD_CANCELED && reached);
}

static int c11_work(void *unused) { return ride_the_wave(20), unused ? 1 : 42; }

/* Looked up by name, since glibc 2.17 has no <threads.h>. */
static void c11(void) {
    int (*create)(pthread_t *, int (*)(void *), void *) = dlsym(RTLD_DEFAULT, "thrd_create");
    int (*join)(pthread_t, int *) = dlsym(RTLD_DEFAULT, "thrd_join");
    pthread_t threads[60];
    for (int i = 0; i < 60; i++) CHECK(create(&threads[i], c11_work, NULL) == 0);
    for (int i = 0, result; i < 60; i++) CHECK(join(threads[i], &result) == 0 && result == 42);
}

static void fill(void) {
    int threads = 0;
    while (start_detached(forever) == 0) threads++;
    printf("%d\n", threads), fflush(stdout);
    if (getenv("STAY")) pause();
}

int main(int argc, char **argv) {
    static const struct behaviour all[] = {BEHAVIOUR(none_starves), BEHAVIOUR(signalled), BEHAVIOUR(cancelled),
                                           BEHAVIOUR(c11),          BEHAVIOUR(fill),      {0}};
    return run_named(all, argc, argv);
}
