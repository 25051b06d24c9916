/* forkpty() and daemon(): what the child is left with, and which fork handlers ran. */
#include "../check.h"
#include <pty.h>
#include <sys/wait.h>

static int report, handlers;

static void before(void) { handlers = handlers * 10 + 1; }
static void in_parent(void) { handlers = handlers * 10 + 2; }
static void in_child(void) { handlers = handlers * 10 + 3; }

static void describe_and_exit(const char *call) {
    char folder[2];
    struct winsize size = {0};
    int is_terminal = ioctl(0, TIOCGWINSZ, &size) == 0, is_at_root = getcwd(folder, sizeof folder) != NULL;
    dprintf(report,
            "%s: leads a session %d, terminal %d of %d rows, at the root %d, stdout is a pipe %d, handlers %d\n", call,
            getsid(0) == getpid(), is_terminal, size.ws_row, is_at_root, fcntl(1, F_GETPIPE_SZ) > 0, handlers);
    _exit(7);
}

int main(void) {
    int terminal, status, ended[2];
    char name[64];
    report = dup(1), pthread_atfork(before, in_parent, in_child);
    pid_t child = forkpty(&terminal, name, NULL, &(struct winsize){.ws_row = 33});
    if (!child) describe_and_exit("forkpty");
    CHECK(waitpid(child, &status, 0) == child && !strcmp(name, ptsname(terminal)));
    dprintf(report, "status %d, handlers %d\n", status, handlers);
    for (int flags = 0; flags < 4; flags++) {
        CHECK(pipe(ended) == 0);
        if (!fork()) handlers = 0, CHECK(daemon(flags & 1, flags & 2) == 0), describe_and_exit("daemon");
        CHECK(close(ended[1]) == 0 && read(ended[0], name, 1) == 0 && wait(&status) > 0);
        dprintf(report, "status %d\n", status);
    }
}
