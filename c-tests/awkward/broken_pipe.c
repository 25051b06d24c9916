/* Runs itself with a stderr that nobody reads: a log line must not raise SIGPIPE. */
#include "../check.h"
#include <signal.h>

int main(int argc, char **argv) {
    int ends[2];
    if (argc > 1) return provoke(), 0;
    CHECK(pipe(ends) == 0);
    signal(SIGPIPE, SIG_DFL), close(ends[0]), dup2(ends[1], 2);
    return execl(argv[0], argv[0], "again", NULL);
}
