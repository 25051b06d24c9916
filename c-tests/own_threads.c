/* A library with a thrd_create of its own that gives 1 for success, as TinyCThread does, and a program that uses it. */
#include "check.h"

int thrd_create(pthread_t *thread, void *(*run)(void *), void *argument);

#ifdef LIBRARY
int thrd_create(pthread_t *thread, void *(*run)(void *), void *argument) {
    return pthread_create(thread, NULL, run, argument) == 0;
}
#else
static void *count(void *runs) { return __atomic_add_fetch((int *)runs, 1, __ATOMIC_SEQ_CST), NULL; }

int main(void) {
    static int runs;
    for (int error = 0; error <= ENOMEM; error++) {
        pthread_t thread;
        errno = error; /* Left by some earlier call. */
        CHECK(thrd_create(&thread, count, &runs) == 1 && pthread_join(thread, NULL) == 0);
        CHECK(runs == error + 1);
    }
}
#endif
