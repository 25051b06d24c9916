/* The program that the tests here start. It prints what it was given, but for the variables that tamer may add.
 * With an argument, it prints just that variable, if it is set. It is always built for the host. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int may_be_added(const char *entry) {
    for (const char **start = (const char *[]){"LD_PRELOAD=", "TAMER_", "GOMAXPROCS=", "QEMU_", NULL}; *start; start++)
        if (!strncmp(entry, *start, strlen(*start))) return 1;
    return 0;
}

int main(int argc, char **argv) {
    if (argc == 2) return getenv(argv[1]) && puts(getenv(argv[1])) < 0;
    unsigned count = 0, hash = 0, blocked = 0, ignored = 0, descriptors = 0;
    for (char **entry = environ; *entry; entry++) {
        if (may_be_added(*entry)) continue;
        for (char *byte = *entry; *byte; byte++) hash = hash * 31 + *byte;
        count++;
    }
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    for (int i = 1; i < 32; i++) {
        blocked |= (unsigned)sigismember(&mask, i) << i;
        ignored |= (unsigned)(signal(i, SIG_DFL) == SIG_IGN) << i;
        descriptors |= (unsigned)(fcntl(i, F_GETFD) >= 0) << i;
    }
    printf("%s with %d arguments and %u variables (%x), blocking %x, ignoring %x, descriptors %x\n", argv[0], argc,
           count, hash, blocked, ignored, descriptors);
}
