/* A question that succeeds leaves errno alone. */
#include "../check.h"

int main(void) {
    cpu_set_t mask;
    errno = EDOM;
    sysconf(_SC_NPROCESSORS_ONLN), sched_getaffinity(0, sizeof mask, &mask), sched_getcpu();
    CHECK(errno == EDOM);
}
