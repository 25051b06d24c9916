/* A null environment, then an empty one. */
#include "ways.h"

int main(int argc, char **argv) {
    take_arguments(argc, argv);
    variables = NULL, try_every_way(directly);
    variables = (char *[]){NULL}, try_every_way(directly);
}
