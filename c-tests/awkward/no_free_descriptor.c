/* Calls the hooks with no descriptor free, then with one. */
#include "../check.h"
#include <sys/resource.h>

int main(void) {
    int last = 0;
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, 16}) == 0);
    for (int file; (file = dup(0)) >= 0;) last = file;
    provoke(), close(last), read_cpuinfo();
}
