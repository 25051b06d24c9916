/* A service whose main thread has exited, so that /proc/PID shows a zombie. Two threads spin on; one of them asks for
 * the CPU count, and prints the pid. It ends by itself in five minutes. */
#include "check.h"

static pthread_t leader;

static void *spin(void *is_first) {
    if (is_first) {
        CHECK(pthread_join(leader, NULL) == 0);
        sysconf(_SC_NPROCESSORS_ONLN);
        printf("%d\n", getpid()), fflush(stdout);
    }
    for (;;) {}
    return NULL;
}

int main(void) {
    pthread_t thread;
    leader = pthread_self();
    alarm(300);
    CHECK(pthread_create(&thread, NULL, spin, &leader) == 0 && pthread_create(&thread, NULL, spin, NULL) == 0);
    pthread_exit(NULL);
}
