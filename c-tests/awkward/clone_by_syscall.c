/* The child returns from syscall() on a stack that holds only a return address, so no frame may be in the way. */
#include "../check.h"
#include <signal.h>
#include <sys/wait.h>

static void leave(void) { _exit(7); }

int main(void) {
#ifdef __x86_64__
    static void (*stack[8192])(void);
    int status;
    stack[8190] = leave;
    long child = syscall(SYS_clone, SIGCHLD, &stack[8190], 0, 0, 0);
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7);
#else
    if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) leave();
    CHECK(wait(NULL) > 0);
#endif
}
