/* The caller has no descriptor free with which to look at the program. */
#include "ways.h"
#include <sys/resource.h>

static void with_none_free(void *(*run)(void *)) {
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, 16}) == 0);
    while (fcntl(1, F_DUPFD_CLOEXEC, 0) >= 0) {}
    run(NULL);
}

int main(int argc, char **argv) { take_arguments(argc, argv), try_every_way(with_none_free); }
