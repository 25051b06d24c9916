/* An environment of 10,000 variables, from a stack of 16 KiB: a copy of the list would not fit on it. */
#include "ways.h"

int main(int argc, char **argv) {
    take_arguments(argc, argv);
    variables = many_variables(10000);
    try_every_way(on_small_stack);
}
