/* Four threads make a denied call at the same instant, and the first one back ends the process. */
#include "check.h"
#include <sys/uio.h>

static pthread_barrier_t start;

static void *read_memory(void *argument) {
    pthread_barrier_wait(&start);
    _exit(process_vm_readv(getpid(), NULL, 0, NULL, 0, 0) != -1);
    return argument;
}

int main(void) {
    pthread_t thread;
    CHECK(pthread_barrier_init(&start, NULL, 4) == 0);
    for (int i = 0; i < 3; i++) CHECK(pthread_create(&thread, NULL, read_memory, NULL) == 0);
    read_memory(NULL);
}
