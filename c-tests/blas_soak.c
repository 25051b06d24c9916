/* blas_soak POOLS LIBRARY: pools of three workers that go busy and idle, while every product and sum of OpenBLAS's is
 * checked. Prints whether its size was seen to rise, and to fall.
 *
 * One worker starts at once, on two threads, beside two that get their task late. So it starts low, rises and falls. */
#include "check.h"
#include <dlfcn.h>
#include <sys/wait.h>

enum { SIDE = 104, LENGTH = SIDE * SIDE, ROW_MAJOR = 101, AS_IT_IS = 111 };
static void (*multiply)(int, int, int, int, int, int, double, double *, int, double *, int, double, double *, int);
static double (*dot)(int, double *, int, double *, int), matrix[LENGTH], square[LENGTH], sum;
static int (*get_size)(void);
static void (*set_size)(int);
static struct {
    _Atomic int has_risen, has_fallen, stage;
} *shared;

static void compute(void) {
    double *product = malloc(sizeof square);
    CHECK(dot(LENGTH, matrix, 1, matrix, 1) == sum);
    multiply(ROW_MAJOR, AS_IT_IS, AS_IT_IS, SIDE, SIDE, SIDE, 1, matrix, SIDE, matrix, SIDE, 0, product, SIDE);
    CHECK(!memcmp(product, square, sizeof square));
    free(product);
}

static void *computing(void *unused) { return compute(), unused; }

static void on_two_threads(void) {
    pthread_t other;
    CHECK(pthread_create(&other, NULL, computing, NULL) == 0);
    compute();
    CHECK(pthread_join(other, NULL) == 0);
}

/* As threadpoolctl sets one. */
static void under_a_limit(int limit) {
    int before = get_size();
    set_size(limit), compute();
    CHECK(get_size() == limit);
    compute();
    set_size(before);
}

static void in_a_child(void) {
    int status;
    pid_t child = fork();
    if (child == 0) compute(), _exit(0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* Until its size has changed from `first` in that direction, or for long enough to know that it won't. */
static int work_until(int direction, int first, int has_own_threads, unsigned *seed) {
    for (double end = now() + (has_own_threads ? 1 : 0.2); now() < end;) {
        int way = rand_r(seed) % 8;
        if (way == 0 && has_own_threads) in_a_child();
        if (way == 1 && has_own_threads) under_a_limit(1 + rand_r(seed) % 3);
        if (way > 4) on_two_threads();
        compute();
        if ((get_size() - first) * direction > 0) return 1;
    }
    return 0;
}

static void worker(int place, unsigned seed, int has_own_threads, int task) {
    char byte;
    if (place == 0) {
        while (shared->stage == 0) usleep(100);
        compute();
        shared->has_risen |= work_until(1, get_size(), has_own_threads, &seed);
        int size = get_size();
        CHECK(write(task, "..", 2) == 2);
        shared->has_fallen |= work_until(-1, size, has_own_threads, &seed);
        shared->stage = 2;
    } else {
        CHECK(read(task, &byte, 1) == 1);
        for (on_two_threads(); shared->stage < 2 && getppid() != 1;) compute();
    }
}

int main(int argc, char **argv) {
    void *library = argc == 3 ? dlopen(argv[2], RTLD_LAZY) : NULL;
    CHECK(library || !fprintf(stderr, "%s\n", dlerror()));
    CHECK((multiply = dlsym(library, "cblas_dgemm")) && (dot = dlsym(library, "cblas_ddot")));
    CHECK((get_size = dlsym(library, "openblas_get_num_threads")) &&
          (set_size = dlsym(library, "openblas_set_num_threads")));
    /* GNU's OpenMP does not survive a fork, nor this build a change of size while another thread is in a call. */
    int has_own_threads = ((int (*)(void))dlsym(library, "openblas_get_parallel"))() == 1;
    for (int at = 0; at < LENGTH; at++) matrix[at] = rand() % 9 + 1, sum += matrix[at] * matrix[at];
    for (int at = 0; at < LENGTH * SIDE; at++)
        square[at / SIDE] += matrix[at / LENGTH * SIDE + at % SIDE] * matrix[at % SIDE * SIDE + at / SIDE % SIDE];
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int pool = 0; pool < atoi(argv[1]); pool++) {
        int tasks[2], status;
        CHECK(pipe(tasks) == 0);
        shared->stage = 0;
        for (int place = 0; place < 3; place++) {
            if (fork() != 0) continue;
            alarm(100), close(tasks[place != 0]);
            worker(place, pool, has_own_threads, tasks[place == 0]), _exit(0);
        }
        close(tasks[0]), close(tasks[1]);
        shared->stage = 1;
        while (wait(&status) > 0) CHECK(status == 0);
    }
    printf("%s, %s\n", shared->has_risen ? "rose" : "never rose", shared->has_fallen ? "fell" : "never fell");
}
