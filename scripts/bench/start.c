/* start PRELOAD PRELOAD: the seconds that /bin/true takes with each, run by turns. */
#include "bench.h"
#include <spawn.h>
#include <sys/wait.h>

enum { ROUNDS = 21, RUNS = 101 };

int main(int argc, char **argv) {
    CHECK(argc == 3);
    for (int round = 0; round < ROUNDS; round++) {
        double times[2][RUNS];
        for (int run = 0; run < 2 * RUNS; run++) {
            int side = (run + run / 2) % 2, status;
            pid_t child;
            setenv("LD_PRELOAD", argv[1 + side], 1);
            double began = now();
            CHECK(posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ) == 0);
            CHECK(wait(&status) == child && status == 0);
            times[side][run / 2] = now() - began;
        }
        printf("%.9f %.9f\n", median(times[0], RUNS), median(times[1], RUNS));
    }
}
