/* Brings about one cause of a refusal. Exit status 0 means that the thread or process was made after all. */
#include "check.h"
#include <sys/mman.h>
#include <sys/wait.h>

static void threads(void) {
    pthread_t thread;
    for (int i = 0; i < 30; i++) CHECK(pthread_create(&thread, NULL, forever, NULL) == 0);
}

/* Enough to fill the 300 pids that the kernel hands out only once. */
static void many_threads(void) {
    for (int i = 0; i < 20; i++) threads();
}

static void mappings(void) {
    for (int i = 0;
         mmap(NULL, 4096, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED && i < 2000;
         i++) {}
    threads();
}

static void locked(void) {
    CHECK(mlockall(MCL_FUTURE) == 0);
    in_thread(nothing, NULL);
}

static void zombies(void) {
    for (int i = 0; i < 30; i++) {
        pid_t child = fork();
        if (!child) _exit(0);
        CHECK(child > 0 && waitid(P_PID, child, &(siginfo_t){0}, WEXITED | WNOWAIT) == 0);
    }
}

static void realtime(void) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes), pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
    pthread_attr_setschedpolicy(&attributes, SCHED_FIFO);
    pthread_attr_setschedparam(&attributes, &(struct sched_param){.sched_priority = 10});
    in_thread(nothing, &attributes);
}

int main(int argc, char **argv) {
    static const struct behaviour all[] = {BEHAVIOUR(threads),
                                           BEHAVIOUR(many_threads),
                                           BEHAVIOUR(mappings),
                                           BEHAVIOUR(locked),
                                           BEHAVIOUR(zombies),
                                           BEHAVIOUR(realtime),
                                           {0}};
    return run_named(all, argc, argv);
}
