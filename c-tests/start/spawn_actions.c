/* posix_spawn's attributes and file actions take effect, and their errors come back. */
#include "../check.h"
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

static posix_spawn_file_actions_t actions;
static posix_spawnattr_t attributes;

static void show(char **argv) {
    int status = -1;
    fflush(stdout);
    int error = posix_spawn(NULL, argv[0], &actions, &attributes, argv, environ);
    wait(&status), printf("error %d, status %d\n", error, status);
}

int main(int argc, char **argv) {
    sigset_t one;
    CHECK(argc == 2);
    posix_spawn_file_actions_init(&actions), posix_spawnattr_init(&attributes);
    sigemptyset(&one), sigaddset(&one, SIGUSR1), signal(SIGUSR1, SIG_IGN), signal(SIGUSR2, SIG_IGN);
    posix_spawnattr_setsigmask(&attributes, &one), posix_spawnattr_setsigdefault(&attributes, &one);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_adddup2(&actions, 1, 7), show(argv + 1);
    posix_spawn_file_actions_addopen(&actions, 8, "/absent", O_RDONLY, 0), show(argv + 1);
}
