/* Calls libnuma's wrappers, directly and through its own functions, which only print what went wrong. */
#include "check.h"
#include <numa.h>
#include <numaif.h>

int main(void) {
    numa_alloc_onnode(4096, 0);
    CHECK(set_mempolicy(MPOL_DEFAULT, NULL, 0) == 0);
}
