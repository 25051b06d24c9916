/* A thread is cancelled while system() waits: its cleanup runs, and libc deals with the shell and SIGINT. */
#include "../check.h"
#include <signal.h>
#include <sys/wait.h>

static void cleanup(void *unused) { (void)unused, puts("cleaned up"); }

static void *waiting(void *unused) {
    pthread_cleanup_push(cleanup, NULL);
    CHECK(!system("echo >&8; read line <&9"));
    pthread_cleanup_pop(0);
    return unused;
}

int main(void) {
    int started[2], release[2];
    pthread_t thread;
    void *result;
    CHECK(pipe(started) == 0 && pipe(release) == 0 && dup2(started[1], 8) == 8 && dup2(release[0], 9) == 9);
    CHECK(pthread_create(&thread, NULL, waiting, NULL) == 0 && read(started[0], &result, 1) == 1);
    pthread_cancel(thread), pthread_join(thread, &result);
    CHECK(write(release[1], "\n", 1) == 1);
    printf("cancelled %d, shell left %d, ", result == PTHREAD_CANCELED, wait(NULL) > 0);
    printf("SIGINT ignored %d\n", signal(SIGINT, SIG_DFL) == SIG_IGN);
}
