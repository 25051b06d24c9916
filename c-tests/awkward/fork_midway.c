/* Forks while another thread is somewhere inside the hooks, and calls them in the child. */
#include "../check.h"
#include <sys/wait.h>

static void *churn(void *argument) {
    for (;;) in_thread(provoking, NULL);
    return argument;
}

int main(void) {
    for (int round = 0, status; round < 300; round++) {
        pthread_t thread;
        if (!fork()) {
            pthread_create(&thread, NULL, churn, NULL), usleep(round);
            if (!fork()) alarm(5), in_thread(provoking, NULL), _exit(0);
            wait(&status), _exit(status != 0);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
}
