/* Starts 200 threads of 50 ms. Prints the seconds until the last has ended, and the share of a core that the creator
 * used in those calls that had to wait. */
#include "bench.h"

static void *work(void *argument) { return usleep(50000), argument; }

static double cpu_time(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(void) {
    pthread_t thread;
    double began = now(), waited = 0, used = 0;
    for (int i = 0; i < 200; i++) {
        double wall = now(), cpu = cpu_time();
        CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
        if (now() - wall > 0.005) waited += now() - wall, used += cpu_time() - cpu;
        if (i < 199) pthread_detach(thread);
    }
    pthread_join(thread, NULL);
    printf("%.6f %.6f\n", now() - began, used / waited);
}
