/* The caller ignores one signal, blocks another and has a descriptor open: the program inherits all three. */
#include "ways.h"

int main(int argc, char **argv) {
    sigset_t blocked;
    take_arguments(argc, argv);
    sigemptyset(&blocked), sigaddset(&blocked, SIGUSR1), sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGUSR2, SIG_IGN), dup2(1, 9);
    try_every_way(directly);
}
