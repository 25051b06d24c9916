/* wake TAMER: a service with eight busy threads, and one that sleeps for a millisecond at a time. Each round prints the
 * 99th percentile of how late that one wakes, after `tamer confine` and before it. */
#include "bench.h"

enum { ROUNDS = 7, BUSY = 8, SAMPLES = 1500 };

static void *busy(void *unused) {
    for (;;) {}
    return unused;
}

static double delay(void) {
    double late[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        double due = now() + 1e-3;
        usleep(1000);
        late[i] = now() - due;
    }
    qsort(late, SAMPLES, sizeof *late, ascending);
    return late[SAMPLES * 99 / 100];
}

static void confine(const char *flags) {
    char command[80];
    snprintf(command, sizeof command, "\"$TAMER\" confine --pid %d %s >/dev/null", getpid(), flags);
    CHECK(system(command) == 0);
}

int main(int argc, char **argv) {
    pthread_t thread;
    CHECK(argc == 2 && setenv("TAMER", argv[1], 1) == 0);
    for (int i = 0; i < BUSY; i++) CHECK(pthread_create(&thread, NULL, busy, NULL) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        double before = delay();
        confine("");
        printf("%g %g\n", delay(), before);
        confine("--undo");
    }
}
