/* A thread that is cancelled in open() unwinds through the hook. */
#include "../check.h"
#include <sys/stat.h>

static volatile int reached;

static void cleanup(void *unused) { reached = !unused; }

static void *blocked_in_open(void *fifo) {
    pthread_cleanup_push(cleanup, NULL);
    open(fifo, O_RDONLY);
    pthread_cleanup_pop(0);
    return NULL;
}

int main(void) {
    char fifo[64];
    pthread_t thread;
    snprintf(fifo, sizeof fifo, "fifo-%d", getpid());
    CHECK(mkfifo(fifo, 0600) == 0 && pthread_create(&thread, NULL, blocked_in_open, fifo) == 0);
    usleep(100000), pthread_cancel(thread), pthread_join(thread, NULL), unlink(fifo);
    CHECK(reached);
}
