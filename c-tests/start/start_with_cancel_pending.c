/* Only the calls that are cancellation points in libc act on a pending cancellation. */
#include "ways.h"

static void *cancelled(void *unused) { return pthread_cancel(pthread_self()), attempt(unused); }

static void in_cancelled_thread(void *(*unused)(void *)) { (void)unused, in_thread(cancelled, NULL); }

int main(int argc, char **argv) {
    take_arguments(argc, argv);
    /* The program prints nothing, since a cancelled system() kills it at any moment. */
    arguments = (char *[]){argv[1], "ABSENT", NULL};
    try_every_way(in_cancelled_thread);
}
