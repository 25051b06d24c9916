/* openmp_pool NAME LIBRARY: four forked workers use a stand-in for a known library in that way, all at the same
 * instant. Prints each one's team size. */
#include "check.h"
#include <dlfcn.h>
#include <sys/wait.h>

enum { WORKERS = 4 };
static struct {
    pthread_barrier_t start;
    _Atomic int done, sizes[WORKERS];
} *shared;

static void *library;
static int (*answer)(void), (*team)(int);

/* From the library, or from the OpenMP runtime that it needs. */
static void *function(const char *name) {
    void *found = dlsym(library, name);
    return CHECK(found), found;
}

static void call_with(const char *name, int size) { ((void (*)(int))function(name))(size); }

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
        if (worker >= busy) close(end[1]), close(gone[1]);
        /* LLVM's runtime pins to each CPU as it starts. On a simulated host it sleeps for the rig each time. */
        ((int (*)(void))function("omp_get_num_procs"))();
        pthread_barrier_wait(&shared->start);
        if (worker >= busy) _exit(read(end[0], &status, 1));
        if (busy < WORKERS) usleep(300000);
        shared->sizes[worker] = work();
        shared->done++;
        while (shared->done < busy) {}
        if (worker == 0 && later) {
            CHECK(close(gone[1]) == 0 && read(gone[0], &status, 1) == 0);
            usleep(2300000), shared->sizes[0] = later();
        }
        _exit(0);
    }
    close(end[1]), close(gone[1]);
    while (wait(&status) > 0) CHECK(status == 0);
    for (int worker = 0; worker < busy; worker++) printf("%d%c", shared->sizes[worker], worker + 1 < busy ? ' ' : '\n');
    fflush(stdout);
}

static int asked_team(void) { return team(answer()); }
static int plain_team(void) { return team(0); }
static int team_of_three(void) { return team(3); }
static int team_after_runtime_set(void) { return call_with("omp_set_num_threads", 3), asked_team(); }
static int team_after_library_set(void) { return call_with("library_set", 4), asked_team(); }
static void *put_team(void *size) { return *(int *)size = plain_team(), NULL; }

static int team_of_another_thread(void) {
    int first = answer(), second;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, put_team, &second) == 0 && pthread_join(thread, NULL) == 0 && first == second);
    return second;
}

static int team_after_a_limit(void) {
    int before = ((int (*)(void))function("omp_get_max_threads"))();
    CHECK(team_after_runtime_set() == 3);
    return call_with("omp_set_num_threads", before), asked_team();
}

static int default_afterwards(void) { return asked_team(), ((int (*)(void))function("omp_get_max_threads"))(); }

static int team_of_code_that_is_loaded_later(void) {
    CHECK(asked_team() == 1 || !getenv("LD_PRELOAD"));
    return ((int (*)(int))dlsym(dlopen("./libunknown.so", RTLD_NOW), "library_team"))(0);
}

static unsigned char stack[1 << 17] __attribute__((aligned(4096)));
static void *put_depth(void *bytes) {
    unsigned char *top = __builtin_frame_address(0), *deepest = stack;
    CHECK(answer() == 1);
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
    for (int round = 0; round < 10; round++) pool(WORKERS, asked_team, NULL);
}

static void once(void) { pool(WORKERS, asked_team, NULL); }
static void two_threads(void) { pool(WORKERS, team_of_another_thread, NULL); }
static void alone_later(void) { pool(WORKERS, asked_team, asked_team); }
static void one_busy(void) { pool(1, asked_team, NULL); }
static void two_busy(void) { pool(2, asked_team, NULL); }
static void parent_asked(void) { answer(), pool(WORKERS, asked_team, NULL); }
static void runtime_set(void) { pool(WORKERS, team_after_runtime_set, NULL); }
static void library_set(void) { pool(WORKERS, team_after_library_set, NULL); }
static void after_a_limit(void) { pool(WORKERS, team_after_a_limit, NULL); }
static void sized(void) { pool(WORKERS, team_of_three, NULL); }
static void others_see(void) { pool(WORKERS, default_afterwards, NULL); }
static void stack_use(void) { pool(WORKERS, bytes_of_stack, NULL); }
static void before_unknown_code(void) { pool(WORKERS, team_of_code_that_is_loaded_later, NULL); }
static void beside_unknown_code(void) { CHECK(dlopen("./libunknown.so", RTLD_NOW)), once(); }

int main(int argc, char **argv) {
    static const struct behaviour all[] = {BEHAVIOUR(all_busy),
                                           BEHAVIOUR(once),
                                           BEHAVIOUR(two_threads),
                                           BEHAVIOUR(alone_later),
                                           BEHAVIOUR(one_busy),
                                           BEHAVIOUR(two_busy),
                                           BEHAVIOUR(parent_asked),
                                           BEHAVIOUR(runtime_set),
                                           BEHAVIOUR(library_set),
                                           BEHAVIOUR(sized),
                                           BEHAVIOUR(after_a_limit),
                                           BEHAVIOUR(others_see),
                                           BEHAVIOUR(stack_use),
                                           BEHAVIOUR(beside_unknown_code),
                                           BEHAVIOUR(before_unknown_code),
                                           {0}};
    CHECK(argc == 3 && (library = dlopen(argv[2], RTLD_LAZY)));
    answer = function("library_answer"), team = function("library_team");
    call_with("library_start", 0);
    return run_named(all, argc, argv);
}
