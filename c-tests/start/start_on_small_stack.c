/* A thread with a stack of 16 KiB starts the program. */
#include "ways.h"

int main(int argc, char **argv) { take_arguments(argc, argv), try_every_way(on_small_stack); }
