/* Calls the hooks from a signal handler that interrupts them. */
#include "../check.h"
#include <signal.h>

static void handler(int number) { provoking(&number), read_cpuinfo(); }

int main(void) {
    signal(SIGALRM, handler), ualarm(50, 1000);
    for (double end = now() + 0.2; now() < end;) provoke();
}
