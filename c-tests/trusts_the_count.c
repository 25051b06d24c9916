/* Programs that take the CPU count for more than it is. docs/limits.md lists each, with its remedy. */
#include "check.h"

static void finds_its_cpus_below_the_count(void) {
    cpu_set_t mask;
    int found = 0;
    CHECK(sched_getaffinity(0, sizeof mask, &mask) == 0);
    for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++) found += CPU_ISSET(cpu, &mask);
    CHECK(found > 0);
}

static void indexes_by_its_pin(void) {
    cpu_set_t mask = only(9);
    CHECK(sched_setaffinity(0, sizeof mask, &mask) == 0 && 9 < sysconf(_SC_NPROCESSORS_ONLN));
}

static void reads_its_pin_from_the_kernel(void) {
    cpu_set_t mask = only(8);
    CHECK(sysconf(_SC_NPROCESSORS_ONLN) > 0 && sched_setaffinity(0, sizeof mask, &mask) == 0);
    mask = kernel_mask();
    CHECK(CPU_COUNT(&mask) == 1);
}

static void expects_a_refusal(void) {
    cpu_set_t mask = only(30);
    CHECK(sched_setaffinity(0, sizeof mask, &mask) == -1);
}

int main(int argc, char **argv) {
    const struct behaviour all[] = {BEHAVIOUR(finds_its_cpus_below_the_count),
                                    BEHAVIOUR(indexes_by_its_pin),
                                    BEHAVIOUR(reads_its_pin_from_the_kernel),
                                    BEHAVIOUR(expects_a_refusal),
                                    {0}};
    return run_named(all, argc, argv);
}
