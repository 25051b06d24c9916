/* Loads the library where the loader's first list does not show it, and calls a hook that must find libc's function. */
#include "check.h"
#include <dlfcn.h>

int main(int argc, char **argv) {
    void *library = argc == 2 ? dlmopen(LM_ID_NEWLM, argv[1], RTLD_NOW) : NULL;
    CHECK(library);
    long (*ask)(int) = dlsym(library, "sysconf");
    CHECK(ask != sysconf && ask(_SC_PAGESIZE) == sysconf(_SC_PAGESIZE));
}
