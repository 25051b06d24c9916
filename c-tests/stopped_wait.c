/* A SIGTERM comes while pthread_create waits for room that never comes. The program handles it, and must get to end. */
#include "check.h"
#include <signal.h>

static volatile int sender, is_waiting = 1;

static void note(int number, siginfo_t *info, void *context) { sender = number && context ? info->si_pid : -1; }

/* A signal that comes during a try is handled unseen, and then it takes another. */
static void *send_later(void *unused) {
    usleep(300000);
    do kill(getpid(), SIGTERM), usleep(500000); /* Old glibc's sleep sets the mask, and so takes the signal. */
    while (is_waiting);
    return forever(unused);
}

int main(void) {
    pthread_t thread;
    sigaction(SIGTERM, &(struct sigaction){.sa_sigaction = note, .sa_flags = SA_SIGINFO}, NULL);
    CHECK(pthread_create(&thread, NULL, send_later, NULL) == 0);
    while (pthread_create(&thread, NULL, forever, NULL) == 0) {}
    is_waiting = 0;
    while (!sender) usleep(1000);
    CHECK(sender == getpid());
}
