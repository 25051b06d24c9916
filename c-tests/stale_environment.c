/* Makes a call that fails and is logged, while `environ` is an array that has been freed. Another thread's `setenv`
 * does that for a moment. */
#include "check.h"

int main(void) {
    static const cpu_set_t none;
    CHECK(sysconf(_SC_NPROCESSORS_ONLN) > 0);
    environ = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int result = pthread_setaffinity_np(pthread_self(), sizeof none, &none);
    environ = NULL;
    CHECK(result == EINVAL);
}
