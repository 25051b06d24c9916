/* The hooks add no cancellation point. */
#include "../check.h"

static volatile int reached;

static void *cancelled(void *argument) {
    pthread_cancel(pthread_self());
    provoke(), reached = 1;
    return pthread_testcancel(), argument;
}

int main(void) { CHECK(in_thread(cancelled, NULL) == PTHREAD_CANCELED && reached); }
