/* soak THREADS FORKS: makes that many of each from four creators, under a rain of signals, cancelling some threads.
 * It fails if a thread is lost or runs twice, or if memory or descriptors grow after the first tenth. */
#include "check.h"
#include <dirent.h>
#include <signal.h>
#include <sys/wait.h>

enum { CREATORS = 4, BATCH = 25, SLACK_KIB = 512 };
static long threads, forks, threads_done, forks_done, cancelled, signals;

static void count_signal(int number) { __sync_fetch_and_add(&signals, number > 0); }

static void *work(void *runs) {
    __sync_fetch_and_add((int *)runs, 1);
    return usleep(300), runs;
}

static void fork_one(void) {
    int status;
    pid_t child = fork();
    if (!child) _exit(sysconf(_SC_NPROCESSORS_ONLN) > 0 ? 7 : 1);
    CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7);
    __sync_fetch_and_add(&forks_done, 1);
}

static void *creator(void *argument) {
    for (long made = 0, forked = 0; made < threads / CREATORS; made += BATCH) {
        pthread_t batch[BATCH];
        int runs[BATCH] = {0};
        for (int i = 0; i < BATCH; i++) {
            CHECK(pthread_create(&batch[i], NULL, work, &runs[i]) == 0);
            if (i % 8 == 0) pthread_cancel(batch[i]);
        }
        for (; forked * threads < (made + BATCH) * forks; forked++) fork_one();
        for (int i = 0; i < BATCH; i++) {
            void *result;
            CHECK(pthread_join(batch[i], &result) == 0 && runs[i] == 1);
            CHECK(result == &runs[i] || (result == PTHREAD_CANCELED && i % 8 == 0));
            __sync_fetch_and_add(&cancelled, result == PTHREAD_CANCELED);
        }
        __sync_fetch_and_add(&threads_done, BATCH);
    }
    return argument;
}

static long resident_kib(void) {
    long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(fscanf(file, "%*d %ld", &pages) == 1);
    return fclose(file), pages * sysconf(_SC_PAGESIZE) / 1024;
}

static int descriptors(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder)) count++;
    return closedir(folder), count;
}

int main(int argc, char **argv) {
    pthread_t creators[CREATORS];
    pthread_attr_t small;
    CHECK(argc == 3);
    threads = atol(argv[1]), forks = atol(argv[2]);
    pthread_attr_init(&small), pthread_attr_setstacksize(&small, 1 << 17), pthread_setattr_default_np(&small);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART}, NULL);
    long before = descriptors(), early = 0, late = 0;
    for (int i = 0; i < CREATORS; i++) CHECK(pthread_create(&creators[i], NULL, creator, NULL) == 0);
    for (long tick = 0, done; (done = __atomic_load_n(&threads_done, __ATOMIC_RELAXED)) < threads;
         tick++, usleep(500)) {
        long *peak = done < threads / 10 ? &early : &late, kib = resident_kib();
        if (kib > *peak) *peak = kib;
        pthread_kill(creators[tick % CREATORS], SIGUSR1);
    }
    for (int i = 0; i < CREATORS; i++) pthread_join(creators[i], NULL);
    printf("%ld threads (%ld cancelled), %ld forks, %ld signals; peak %ld KiB in the first tenth, %ld after; "
           "descriptors %ld, then %d\n",
           threads_done, cancelled, forks_done, signals, early, late, before - 3, descriptors() - 3);
    CHECK(threads_done == threads && forks_done == forks && late <= early + SLACK_KIB && descriptors() == before);
}
