/* The largest environment that the kernel takes, so that nothing can be added to it; then one byte more. */
#include "ways.h"
#include <sys/resource.h>

enum { COUNT = 64 };

/* The kernel allows a quarter of the stack limit for the path, the strings and the pointers to them. */
static void fill(size_t excess) {
    static char *filling[COUNT + 1];
    struct rlimit stack;
    CHECK(getrlimit(RLIMIT_STACK, &stack) == 0 && stack.rlim_cur <= 8 << 20 && !arguments[1]);
    size_t room = stack.rlim_cur / 4 - 2 * (strlen(path) + 1) - (1 + COUNT) * sizeof(char *) + excess;
    for (int i = 0; i < COUNT; i++) {
        int size = room / (COUNT - i);
        room -= asprintf(filling + i, "V%02d=%0*d", i, size - 5, 0) + 1;
    }
    variables = filling;
}

int main(int argc, char **argv) {
    take_arguments(argc, argv);
    fill(0), try_every_way(directly);
    fill(1), try_every_way(directly);
}
