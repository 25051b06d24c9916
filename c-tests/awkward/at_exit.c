/* Calls the hooks from an exit handler. */
#include "../check.h"

int main(void) { atexit(provoke), sysconf(_SC_NPROCESSORS_ONLN); }
