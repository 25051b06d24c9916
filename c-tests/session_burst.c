/* The one free task is held for a moment by a thread. Then forkpty or daemon needs it. */
#include "check.h"
#include <pty.h>
#include <sys/wait.h>

static void *brief(void *argument) { return usleep(300000), argument; }

int main(int argc, char **argv) {
    pthread_t thread;
    int terminal, status;
    CHECK(argc == 2 && pthread_create(&thread, NULL, brief, NULL) == 0);
    if (!strcmp(argv[1], "daemon")) {
        CHECK(daemon(1, 1) == 0);
    } else {
        pid_t child = forkpty(&terminal, NULL, NULL, NULL);
        if (!child) _exit(7);
        CHECK(child > 0 && waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
    }
    puts("made");
}
