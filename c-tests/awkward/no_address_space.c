/* Calls the hooks where nothing can be mapped. */
#include "../check.h"
#include <sys/resource.h>

int main(void) {
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){0, 0}) == 0);
    provoke(), read_cpuinfo();
}
