/* start RUNS PRELOAD PRELOAD COMMAND...: the median seconds of so many runs of the command with each, by turns. */
#include "bench.h"
#include <spawn.h>
#include <sys/wait.h>

enum { ROUNDS = 21 };

int main(int argc, char **argv) {
    CHECK(argc > 4);
    int runs = atoi(argv[1]);
    for (int round = 0; round < ROUNDS; round++) {
        double times[2][runs];
        for (int run = 0; run < 2 * runs; run++) {
            int side = (round + run + run / 2) % 2, status;
            pid_t child;
            setenv("LD_PRELOAD", argv[2 + side], 1);
            double began = now();
            CHECK(posix_spawn(&child, argv[4], NULL, NULL, argv + 4, environ) == 0);
            CHECK(wait(&status) == child && status == 0);
            times[side][run / 2] = now() - began;
        }
        printf("%.9f %.9f\n", median(times[0], runs), median(times[1], runs));
    }
}
