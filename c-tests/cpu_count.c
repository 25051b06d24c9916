/* Prints the CPU count. It needs nothing but libc, so that it builds for any image. */
#include <stdio.h>
#include <unistd.h>

int main(void) { printf("%ld\n", sysconf(_SC_NPROCESSORS_ONLN)); }
