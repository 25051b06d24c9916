/* openmp_pool NAME: four forked workers use OpenMP in that way, all at the same instant. Prints each one's team size.
 */
#include "check.h"
#include <sys/wait.h>

int omp_get_max_threads(void);
int omp_get_num_procs(void);
void omp_set_num_threads(int);

enum { WORKERS = 4 };
static struct {
    pthread_barrier_t start;
    _Atomic int done, sizes[WORKERS];
} *shared;

static int team(void) {
    int size = 0;
#pragma omp parallel reduction(+ : size)
    size++;
    return size;
}

/* The workers that are not `busy` sleep until the others are done. `later` runs in the first, once it is alone. */
static void pool(int busy, int (*work)(void), int (*later)(void)) {
    pthread_barrierattr_t between_processes;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_init(&between_processes), pthread_barrierattr_setpshared(&between_processes, 1);
    CHECK(pthread_barrier_init(&shared->start, &between_processes, WORKERS) == 0);
    int end[2], gone[2], status;
    CHECK(pipe(end) == 0 && pipe(gone) == 0);
    for (int worker = 0; worker < WORKERS; worker++) {
        if (fork() != 0) continue;
        if (worker >= busy) close(end[1]);
        pthread_barrier_wait(&shared->start);
        if (worker >= busy) _exit(read(end[0], &status, 1));
        if (busy < WORKERS) usleep(300000);
        shared->sizes[worker] = work();
        shared->done++;
        while (shared->done < busy) {}
        if (worker == 0 && later) {
            CHECK(close(gone[1]) == 0 && read(gone[0], &status, 1) == 0);
            usleep(100000), shared->sizes[0] = later();
        }
        _exit(0);
    }
    close(end[1]), close(gone[1]);
    while (wait(&status) > 0) CHECK(status == 0);
    for (int worker = 0; worker < busy; worker++) printf("%d%c", shared->sizes[worker], worker + 1 < busy ? ' ' : '\n');
    fflush(stdout);
}

static int asked_team(void) {
    int size = omp_get_max_threads();
    CHECK(team() == size);
    return size;
}

static int team_of_three(void) {
    int size = 0;
#pragma omp parallel num_threads(3) reduction(+ : size)
    size++;
    return size;
}

static int set_team(void) { return omp_set_num_threads(4), team(); }
static void *put_team(void *size) { return *(int *)size = asked_team(), NULL; }

static int team_of_another_thread(void) {
    int first = asked_team(), second;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, put_team, &second) == 0 && pthread_join(thread, NULL) == 0 && first == second);
    return second;
}

static int team_of_one_for_each_cpu(void) { return omp_get_num_procs(), team(); }

/* What clang makes of a region with num_threads(3) and if(0), and then of plain ones. */
__attribute__((weak)) int __kmpc_global_thread_num(void *);
__attribute__((weak)) void __kmpc_push_num_threads(void *, int, int), __kmpc_serialized_parallel(void *, int),
    __kmpc_end_serialized_parallel(void *, int), __kmpc_fork_call(void *, int, void (*)(int *, int *, int *), ...);
static void count_member(int *thread, int *bound, int *size) {
    (void)thread, (void)bound, __atomic_add_fetch(size, 1, __ATOMIC_SEQ_CST);
}

static int clangs_team(void) {
    static int place[8];
    int thread = __kmpc_global_thread_num(place), size = 0;
    __kmpc_push_num_threads(place, thread, 3);
    __kmpc_serialized_parallel(place, thread), __kmpc_end_serialized_parallel(place, thread);
    /* LLVM 14's runtime carries that 3 over to the next region. */
    for (int region = 0; region < 2; region++) size = 0, __kmpc_fork_call(place, 1, count_member, &size);
    return size;
}

static unsigned char stack[1 << 17] __attribute__((aligned(4096)));
static void *put_depth(void *bytes) {
    unsigned char *top = __builtin_frame_address(0), *deepest = stack;
    CHECK(omp_get_max_threads() == 1);
    while (*deepest == 0xa5) deepest++;
    return *(int *)bytes = top - deepest, NULL;
}

static int bytes_of_stack(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    int bytes;
    pthread_attr_init(&attributes), pthread_attr_setstack(&attributes, memset(stack, 0xa5, sizeof stack), sizeof stack);
    CHECK(pthread_create(&thread, &attributes, put_depth, &bytes) == 0 && pthread_join(thread, NULL) == 0);
    CHECK(bytes < 4096 || !fprintf(stderr, "%d bytes\n", bytes));
    return bytes;
}

static void all_busy(void) {
    for (int round = 0; round < 10; round++) pool(WORKERS, round % 2 ? team : asked_team, NULL);
}

static void two_threads(void) { pool(WORKERS, team_of_another_thread, NULL); }
static void alone_later(void) { pool(WORKERS, asked_team, asked_team); }
static void one_busy(void) { pool(1, team, NULL); }
static void parent_asked(void) { omp_get_max_threads(), pool(WORKERS, asked_team, NULL); }
static void parent_set(void) { omp_set_num_threads(4), pool(WORKERS, team, NULL); }
static void worker_set(void) { pool(WORKERS, set_team, NULL); }
static void sized(void) { pool(WORKERS, team_of_three, NULL); }
static void counted(void) { pool(WORKERS, team_of_one_for_each_cpu, NULL); }
static void by_clang(void) { pool(WORKERS, clangs_team, NULL); }
static void stack_use(void) { pool(WORKERS, bytes_of_stack, NULL); }

int main(int argc, char **argv) {
    static const struct behaviour all[] = {BEHAVIOUR(all_busy),   BEHAVIOUR(two_threads),  BEHAVIOUR(alone_later),
                                           BEHAVIOUR(one_busy),   BEHAVIOUR(parent_asked), BEHAVIOUR(parent_set),
                                           BEHAVIOUR(worker_set), BEHAVIOUR(sized),        BEHAVIOUR(counted),
                                           BEHAVIOUR(by_clang),   BEHAVIOUR(stack_use),    {0}};
    return run_named(all, argc, argv);
}
