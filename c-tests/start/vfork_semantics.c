/* The child of vfork() writes to its parent's memory and runs no fork handler. It may call deep, and vfork again. */
#include "../check.h"
#include <sys/wait.h>

static volatile int written, handlers;

static void count(void) { handlers++; }

/* Overwrites the stack where a frame of a hook would have been. */
__attribute__((noinline)) static void scribble(void) {
    volatile char frame[2048];
    for (size_t i = 0; i < sizeof frame; i++) frame[i] = -1;
}

__attribute__((noinline)) static int nest(volatile int depth) {
    int status;
    errno = EDOM;
    pid_t child = vfork();
    if (!child) scribble(), written++, _exit(depth ? nest(depth - 1) + 1 : 0);
    CHECK(errno == EDOM && waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

int main(void) {
    pthread_atfork(count, count, count);
    int depth = nest(5);
    printf("depth %d, written %d, handlers %d\n", depth, written, handlers);
}
