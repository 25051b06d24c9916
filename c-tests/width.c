/* width NAME: prints the name, and how many CPUs the kernel allows it. */
#include "check.h"

int main(int count, char **words) {
    cpu_set_t mask = kernel_mask();
    printf("%s %d\n", words[count - 1], CPU_COUNT(&mask));
}
