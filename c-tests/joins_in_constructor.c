/* A library whose constructor waits for a thread that calls the hooks. */
#include "check.h"

__attribute__((constructor)) static void construct(void) { in_thread(provoking, NULL); }
