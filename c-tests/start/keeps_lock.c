/* Holds an fcntl lock on a program's file while it starts that program. Closing any descriptor of it drops the lock. */
#include "../check.h"
#include <spawn.h>
#include <sys/wait.h>

int main(int argc, char **argv) {
    struct flock shared = {.l_type = F_RDLCK}, seen = {.l_type = F_WRLCK};
    int file = open(argv[1], O_RDONLY), status;
    pid_t child;
    CHECK(argc > 1 && fcntl(file, F_SETLK, &shared) == 0);
    CHECK(posix_spawn(&child, argv[1], NULL, NULL, argv + 1, environ) == 0 && wait(&status) == child);
    if (fork() == 0) _exit(fcntl(file, F_GETLK, &seen) == 0 && seen.l_type == F_RDLCK ? 0 : 1);
    CHECK(wait(&status) > 0 && status == 0);
}
