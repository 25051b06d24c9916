/* Threads read the CPU files and log, and each way to start a program is used: nothing for a checker to report. */
#include "check.h"
#include <spawn.h>
#include <sys/wait.h>

static void *ask(void *nothing) { return read_cpuinfo(), provoke(), nothing; }

int main(void) {
    char *arguments[] = {"true", NULL};
    pthread_t threads[4];
    pid_t child;
    for (int i = 0; i < 4; i++) CHECK(pthread_create(threads + i, NULL, ask, NULL) == 0);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    CHECK(posix_spawn(&child, "/bin/true", NULL, NULL, arguments, environ) == 0 && wait(NULL) == child);
    CHECK(posix_spawnp(&child, "true", NULL, NULL, arguments, environ) == 0 && wait(NULL) == child);
    CHECK(system("true") == 0 && pclose(popen("true", "r")) == 0);
    execvp("true", arguments);
    return 1;
}
