/* Prints what posix_spawn makes of a script without "#!". A program built before glibc 2.15 has the shell run it. */
#include "check.h"
#include <spawn.h>
#include <sys/wait.h>

#ifdef OLD
__asm__(".symver posix_spawn, posix_spawn@GLIBC_2.2.5");
#endif

int main(int argc, char **argv) {
    pid_t child;
    CHECK(argc == 2);
    int error = posix_spawn(&child, argv[1], NULL, NULL, argv + 1, environ);
    wait(NULL), printf("%s\n", strerror(error));
}
