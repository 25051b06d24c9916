/* openmp_children [busy]: after a parallel region it forks two workers, which each use OpenMP and then print how many
 * CPUs the kernel allows them. With `busy` it prints its pid instead, and they compute for a minute. */
#include "check.h"
#include <omp.h>
#include <sys/wait.h>

int main(int count, char **words) {
    int team = 0;
#pragma omp parallel reduction(+ : team)
    team++;
    for (int worker = 0; worker < 2; worker++) {
        if (fork()) continue;
        CHECK(omp_get_max_threads() > 0 && team > 0);
        for (alarm(60); count > 1;) {}
        cpu_set_t mask = kernel_mask();
        printf("%d\n", CPU_COUNT(&mask)), fflush(stdout), _exit(0);
    }
    if (count > 1 && *words[1]) printf("%d\n", getpid()), fflush(stdout);
    while (wait(NULL) > 0) {}
}
