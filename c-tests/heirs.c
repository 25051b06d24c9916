/* heirs [own]: after a parallel region, prints how many CPUs the kernel allows its team, and each thing that its main
 * thread starts. With `own` it first pins itself, to where it is. `-DBLAS` is a library that pins as it is loaded, as
 * OpenBLAS does when it is built with affinity. */
#include "check.h"
#include <spawn.h>
#include <sys/wait.h>
#include <threads.h>

static int width(void) {
    cpu_set_t mask = kernel_mask();
    return CPU_COUNT(&mask);
}

#ifdef BLAS
static void *measure(void *to) { return *(int *)to = width(), NULL; }

int team(void) {
    pthread_t thread;
    int found;
    CHECK(!pthread_create(&thread, NULL, measure, &found) && !pthread_join(thread, NULL));
    return found;
}

__attribute__((constructor)) static void bind_to_one_cpu(void) {
    cpu_set_t mask = only(sched_getcpu());
    if (!getenv("OPENBLAS_MAIN_FREE")) CHECK(!sched_setaffinity(0, sizeof mask, &mask));
}
#else
#ifdef _OPENMP
static int team(void) {
    int widest = 0;
#pragma omp parallel reduction(max : widest)
    widest = width();
    return widest;
}
#else
int team(void);
#endif

static void *show(void *name) { return printf("%s %d\n", (char *)name, width()), fflush(stdout), NULL; }

static int show_c11(void *name) { return show(name), 0; }

int main(int count, char **words) {
    printf("team %d\n", team()), fflush(stdout);
    cpu_set_t mask = kernel_mask(), told;
    CHECK(!sched_getaffinity(0, sizeof told, &told) && CPU_COUNT(&told) <= width());
    if (count > 1 && !strcmp(words[1], "own")) CHECK(!sched_setaffinity(0, sizeof mask, &mask));

    pthread_t thread;
    pthread_attr_t attr;
    thrd_t other;
    CHECK(!pthread_create(&thread, NULL, show, "thread") && !pthread_join(thread, NULL));
    CHECK(!pthread_attr_init(&attr) && !pthread_create(&thread, &attr, show, "attr") && !pthread_join(thread, NULL));
    CHECK(thrd_create(&other, show_c11, "c11") == thrd_success && thrd_join(other, NULL) == thrd_success);
    if (!fork()) show("fork"), _exit(0);
    wait(NULL);

    char *command[] = {"./width", "spawn", NULL};
    pid_t child;
    CHECK(!posix_spawn(&child, command[0], NULL, NULL, command, environ) && wait(NULL) == child);
    if (!vfork()) execl("./width", "width", "vfork", NULL), _exit(1);
    wait(NULL);
    CHECK(!system("./width system") && !pclose(popen("./width popen", "w")));
    told = kernel_mask();
    CHECK(CPU_EQUAL(&told, &mask));
    execl("./width", "width", "exec", NULL);
}
#endif
