/* A daemon has the same pin refused five times, after the parent that it came from has left by _exit. */
#include "check.h"

int main(void) {
    pid_t parent = getpid();
    CHECK(daemon(1, 1) == 0);
    while (getppid() == parent) usleep(1000);
    for (int i = 0; i < 5; i++) provoke();
}
