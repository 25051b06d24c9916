/* The kernel answers a null or unmapped path, and an unmapped list, with EFAULT. */
#include "ways.h"

int main(int argc, char **argv) {
    void *unmapped = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    take_arguments(argc, argv);
    for (int bad = 0; bad < 4; bad++) {
        const char *volatile file = bad == 0 ? NULL : bad == 1 ? unmapped : path;
        char **list = bad == 2 ? unmapped : arguments;
        char **environment = bad == 3 ? unmapped : variables;
        int outcome = execve(file, list, environment);
        printf("%d: returned %d, errno %d\n", bad, outcome, errno);
    }
}
