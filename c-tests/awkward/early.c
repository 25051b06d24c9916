/* Starts a thread and calls the hooks before any constructor has run. */
#include "../check.h"

static void before_constructors(void) { in_thread(provoking, NULL); }
__attribute__((used, section(".preinit_array"))) static void (*const early)(void) = before_constructors;

int main(void) { provoke(); }
