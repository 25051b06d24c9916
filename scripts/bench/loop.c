/* An OpenMP loop with a barrier after each short sweep, as in a stencil code. */
#include "bench.h"

int main(void) {
    static double cells[1 << 16];
    for (int sweep = 0; sweep < 50; sweep++) {
#pragma omp parallel for
        for (int i = 0; i < 1 << 16; i++) cells[i] += i;
    }
    CHECK(cells[2] == 100);
}
