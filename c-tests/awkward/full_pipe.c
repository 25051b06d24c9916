/* Runs itself with a stderr that is full: a log line must not block. */
#include "../check.h"

int main(int argc, char **argv) {
    int ends[2];
    if (argc > 1) return provoke(), 0;
    CHECK(pipe2(ends, O_NONBLOCK) == 0);
    while (write(ends[1], "x", 1) > 0) {}
    fcntl(ends[1], F_SETFL, 0), dup2(ends[1], 2);
    return execl(argv[0], argv[0], "again", NULL);
}
