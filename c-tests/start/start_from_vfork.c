/* A vfork child shares its parent's memory: what it maps before exec stays mapped in the parent. */
#include "ways.h"

static unsigned long mapped_bytes(void) {
    unsigned long start, end, sum = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fscanf(maps, "%lx-%lx%*[^\n]", &start, &end) == 2) sum += end - start;
    return fclose(maps), sum;
}

static void *start_often(void *unused) {
    unsigned long before = 0;
    /* The parent maps its tables once, for its fourth child. */
    for (int round = 0; round < 14; round++) {
        if (round == 4) before = mapped_bytes();
        CHECK(by_vfork() == 0);
    }
    result = mapped_bytes() - before;
    return unused;
}

int main(int argc, char **argv) {
    take_arguments(argc, argv);
    variables = many_variables(10000);
    on_small_stack(start_often);
    printf("grew by %d bytes\n", result);
}
