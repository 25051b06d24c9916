/* A SIGTERM comes while pthread_create waits for room that never comes. The program handles it, and must get to end. */
#include "check.h"
#include <signal.h>

static volatile int sender;

static void note(int number, siginfo_t *info, void *context) { sender = number && context ? info->si_pid : -1; }

static void *send_later(void *unused) { return usleep(300000), kill(getpid(), SIGTERM), forever(unused); }

int main(void) {
    pthread_t thread;
    sigaction(SIGTERM, &(struct sigaction){.sa_sigaction = note, .sa_flags = SA_SIGINFO}, NULL);
    CHECK(pthread_create(&thread, NULL, send_later, NULL) == 0);
    while (pthread_create(&thread, NULL, forever, NULL) == 0) {}
    while (!sender) usleep(1000);
    CHECK(sender == getpid());
}
