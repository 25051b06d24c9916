/* Prints the size of its mask. It is linked statically, out of a preload's reach. */
#include "check.h"

int main(void) {
    cpu_set_t mask = kernel_mask();
    printf("%d\n", CPU_COUNT(&mask));
}
