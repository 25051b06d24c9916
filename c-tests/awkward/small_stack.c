/* Calls the hooks on a stack of 16 KiB, of which 2 are in use. Before 2.34, glibc's own count takes over 8. */
#include "../check.h"

static void *deep(void *argument) {
    volatile char used[2048];
    used[0] = 1, provoke();
    return used[0] ? argument : NULL;
}

int main(void) { on_small_stack(deep); }
