/* Entries that no shell would make, in a list that must not be written to. */
#include "ways.h"

int main(int argc, char **argv) {
    static char *const odd[] = {"",  "=", "BARE", "TWICE=1", "TWICE=2", "LD_PRELOAD_NOT=\xff\n", "GOMAXPROCS_NOT=9",
                                NULL};
    take_arguments(argc, argv);
    variables = memcpy(mmap(NULL, sizeof odd, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), odd, sizeof odd);
    CHECK(mprotect(variables, sizeof odd, PROT_READ) == 0);
    try_every_way(directly);
}
