/* How system() treats signals, in the caller and in the shell. */
#include "../check.h"
#include <signal.h>

static volatile int caught;

static void note(int number) { caught |= 1 << number; }

static void show(const char *command) {
    fflush(stdout), caught = 0, errno = 0;
    int status = system(command), error = status < 0 ? errno : 0;
    printf("%s: %d, errno %d, caught %x\n", command ?: "null", status, error, caught);
}

int main(void) {
    struct sigaction action = {.sa_handler = note};
    for (const int *number = (int[]){SIGINT, SIGQUIT, SIGCHLD, SIGUSR1, 0}; *number; number++)
        sigaction(*number, &action, NULL);
    show(NULL), show(""), show("exit 3"), show("-x"), show("./absent"), show("kill -TERM $$"), show("kill -INT $$");
    show("kill -INT $PPID; kill -QUIT $PPID"), show("kill -USR1 $PPID; sleep 0.05"), show("./describe");
    caught = 0, raise(SIGINT), raise(SIGQUIT), raise(SIGCHLD), printf("afterwards caught %x\n", caught);
    signal(SIGINT, SIG_IGN), show("./describe");
    signal(SIGCHLD, SIG_IGN), show("exit 3");
}
