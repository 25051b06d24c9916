/* Prints the count that it is told before any constructor has run, and the one that it is told in main. */
#include "check.h"

static long first;

static void ask(void) { first = sysconf(_SC_NPROCESSORS_ONLN); }
__attribute__((used, section(".preinit_array"))) static void (*const early)(void) = ask;

int main(void) { printf("%ld %ld\n", first, sysconf(_SC_NPROCESSORS_ONLN)); }
