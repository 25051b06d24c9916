/* The loader's lock is held while the named library's constructor joins a thread. */
#include "../check.h"
#include <dlfcn.h>

int main(int argc, char **argv) { CHECK(argc == 2 && dlopen(argv[1], RTLD_NOW)); }
