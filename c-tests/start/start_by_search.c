/* PATH is searched as libc does it. The program is found in the last place of each list, or not at all. */
#include "ways.h"

int main(int argc, char **argv) {
    static char too_long[5000] = {[0 ... 4990] = 'x', ':', '.'};
    const char *lists[] = {".", "", "absent:", "/etc/passwd:unusable:.", "unusable", too_long, NULL};
    take_arguments(argc, argv);
    path = arguments[0] = strrchr(path, '/') + 1;
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        lists[i] ? setenv("PATH", lists[i], 1) : unsetenv("PATH");
        variables = environ, try_every_way(directly);
    }
}
