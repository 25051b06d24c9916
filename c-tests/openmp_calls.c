/* openmp_calls SEEDS LIBRARY: for each seed, one worker of a busy pool makes random OpenMP calls, and prints what it
 * saw.
 *
 * The program is code that tamer does not know. Among its calls it uses LIBRARY, which tamer does, and whose smallest
 * answer goes to stderr. */
#include "check.h"
#include <dlfcn.h>
#include <signal.h>
#include <sys/wait.h>

int omp_get_max_threads(void);
int omp_get_num_procs(void);
void omp_set_num_threads(int);

enum { SIBLINGS = 3, STEPS = 8, DEEPEST = 3 };
static unsigned state;
static int (*library_answer)(void), (*library_team)(int);
static _Atomic int *smallest;

static int chance(int ways) { return rand_r(&state) % ways; }
static void saw(char what, int number) { dprintf(1, " %c%d", what, number); }

/* As ctypes and threadpoolctl do. */
static int ask_by_name(void) { return ((int (*)(void))dlsym(RTLD_DEFAULT, "omp_get_max_threads"))(); }
static void set_by_name(int size) { ((void (*)(int))dlsym(RTLD_DEFAULT, "omp_set_num_threads"))(size); }

static int team(void) {
    int size = 0;
#pragma omp parallel reduction(+ : size)
    size++;
    return size;
}

static int team_of(int wanted) {
    int size = 0;
#pragma omp parallel num_threads(wanted) reduction(+ : size)
    size++;
    return size;
}

static int answer_within_a_team(void) {
    int most = 0;
#pragma omp parallel reduction(max : most)
    most = omp_get_max_threads();
    return most;
}

static void use_library(void) {
    int is_default = omp_get_max_threads() == omp_get_num_procs(), size = library_team(library_answer());
    if (is_default && size < *smallest) *smallest = size;
}

static void steps(long depth);
static void *steps_of_a_thread(void *depth) { return steps((long)depth), NULL; }

/* GNU's runtime hangs in the child of a thread that has had a team, so a new thread forks. */
static void *steps_of_a_child(void *depth) {
    int status;
    pid_t child = fork();
    if (child == 0) steps((long)depth), _exit(0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    return NULL;
}

static void on_new_thread(void *(*run)(void *), long depth) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, (void *)depth) == 0 && pthread_join(thread, NULL) == 0);
}

static void steps(long depth) {
    for (int left = 1 + chance(STEPS); left > 0; left--) {
        int before, size = 1 + chance(4);
        switch (chance(depth < DEEPEST ? 13 : 9)) {
        case 0:
            saw('a', omp_get_max_threads());
            break;
        case 1:
            saw('d', ask_by_name());
            break;
        case 2:
            saw('p', omp_get_num_procs());
            break;
        case 3:
            saw('r', team());
            break;
        case 4:
            saw('s', team_of(size));
            break;
        case 5:
            saw('w', answer_within_a_team());
            break;
        case 6:
            omp_set_num_threads(size);
            break;
        case 7:
        case 8:
            use_library();
            break;
        case 9:
            before = omp_get_max_threads(), omp_set_num_threads(size), steps(depth + 1), omp_set_num_threads(before);
            break;
        case 10:
            before = ask_by_name(), set_by_name(size), steps(depth + 1), set_by_name(before);
            break;
        case 11:
            on_new_thread(steps_of_a_thread, depth + 1);
            break;
        case 12:
            on_new_thread(steps_of_a_child, depth + 1);
            break;
        }
    }
    saw('r', team());
}

int main(int argc, char **argv) {
    void *library = argc == 3 ? dlopen(argv[2], RTLD_NOW) : NULL;
    CHECK((library_answer = dlsym(library, "library_answer")) && (library_team = dlsym(library, "library_team")));
    smallest = mmap(NULL, sizeof *smallest, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *smallest = CPU_SETSIZE;
    pid_t siblings[SIBLINGS], worker;
    for (int sibling = 0; sibling < SIBLINGS; sibling++) {
        if ((siblings[sibling] = fork()) != 0) continue;
        for (alarm(120), errno = nice(19);;) {}
    }
    int status = 0;
    for (state = 1; state <= (unsigned)atoi(argv[1]) && status == 0; state++) {
        if ((worker = fork()) == 0) steps(0), dprintf(1, "\n"), _exit(0);
        waitpid(worker, &status, 0);
    }
    for (int sibling = 0; sibling < SIBLINGS; sibling++) kill(siblings[sibling], SIGKILL);
    fprintf(stderr, "smallest: %d\n", *smallest);
    return status != 0;
}
