/* A vfork child shares its parent's memory: what it maps before exec stays mapped in the parent. */
#include "ways.h"

static unsigned long mapped_bytes(char kind) {
    unsigned long start, end, sum = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    char rights[5];
    while (fscanf(maps, "%lx-%lx %4s%*[^\n]", &start, &end, rights) == 3) sum += rights[3] == kind ? end - start : 0;
    return fclose(maps), sum;
}

static void *start_often(void *unused) {
    unsigned long private = 0, shared = 0;
    for (int round = 0; round < 14; round++) {
        if (round == 2) private = mapped_bytes('p');
        /* The parent maps its shared tables once, for its fourth child. */
        if (round == 4) shared = mapped_bytes('s');
        CHECK(by_vfork() == 0);
    }
    result = mapped_bytes('p') - private + mapped_bytes('s') - shared;
    return unused;
}

int main(int argc, char **argv) {
    take_arguments(argc, argv);
    variables = many_variables(10000);
    on_small_stack(start_often);
    printf("grew by %d bytes\n", result);
}
