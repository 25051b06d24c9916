/* Commands that look like a shell which could not be started. Each prints once, and must run once. */
#include "../check.h"
#include <signal.h>

static void spoil_errno(int number) { errno = number ? EAGAIN : 0; }

int main(void) {
    sigset_t child;
    pthread_t thread;
    sigemptyset(&child), sigaddset(&child, SIGCHLD), pthread_sigmask(SIG_BLOCK, &child, NULL);
    CHECK(pthread_create(&thread, NULL, forever, NULL) == 0);
    pthread_sigmask(SIG_UNBLOCK, &child, NULL);
    errno = EAGAIN;
    CHECK(system("echo stale errno; exit 127") == 127 << 8);
    signal(SIGCHLD, spoil_errno), signal(SIGUSR1, spoil_errno);
    CHECK(system("echo handler for SIGCHLD; exit 127") == 127 << 8);
    CHECK(system("echo another handler; kill -USR1 $PPID; exit 127") == 127 << 8);
    signal(SIGCHLD, SIG_IGN);
    CHECK(system("echo reaped by the kernel; kill -USR1 $PPID; exit 127") == -1);
}
