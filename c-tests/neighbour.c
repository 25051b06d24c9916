/* A second preload, which forwards sysconf in the usual way and answers one name itself. */
#include "check.h"
#include <dlfcn.h>

long sysconf(int name) { return name == _SC_CLK_TCK ? 4242 : ((long (*)(int))dlsym(RTLD_NEXT, "sysconf"))(name); }
