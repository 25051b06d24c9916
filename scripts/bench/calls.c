/* calls NAME: the seconds that a call takes through tamer and straight to glibc, by turns in one process. */
#include "bench.h"
#include <dlfcn.h>
#include <fcntl.h>

enum { ROUNDS = 21, BATCHES = 101 };

#define TIMED(name, times, ...) \
    static double time_##name(void *function) { \
        __typeof__(name) *volatile call = function; \
        double began = now(); \
        for (int i = 0; i < times; i++) { \
            __VA_ARGS__; \
        } \
        return (now() - began) / times; \
    }
TIMED(sysconf, 200, call(_SC_NPROCESSORS_ONLN))
TIMED(sched_getaffinity, 500, cpu_set_t mask; call(0, sizeof mask, &mask))
TIMED(sched_getcpu, 10000, call())
TIMED(pthread_create, 10, pthread_t thread; CHECK(call(&thread, NULL, nothing, NULL) == 0); pthread_join(thread, NULL))
TIMED(open, 100, close(call("/etc/passwd", O_RDONLY)))
TIMED(syscall, 1000, call(SYS_getppid))

int main(int argc, char **argv) {
#define CALL(name) {#name, time_##name}
    static const struct {
        const char *name;
        double (*time)(void *);
    } calls[] = {CALL(sysconf), CALL(sched_getaffinity), CALL(sched_getcpu), CALL(pthread_create), CALL(open),
                 CALL(syscall)};
    size_t which = 0;
    while (CHECK(argc == 2 && which < sizeof calls / sizeof *calls), strcmp(argv[1], calls[which].name)) which++;
    void *sides[] = {dlsym(RTLD_DEFAULT, argv[1]), dlsym(dlopen("libc.so.6", RTLD_NOW), argv[1])};
    CHECK(sides[0] != sides[1] && sysconf(_SC_NPROCESSORS_ONLN) < sysconf(_SC_NPROCESSORS_CONF));
    for (int round = 0; round < ROUNDS; round++) {
        double times[2][BATCHES];
        for (int batch = 0; batch < 2 * BATCHES; batch++) {
            int side = (batch + batch / 2) % 2;
            times[side][batch / 2] = calls[which].time(sides[side]);
        }
        printf("%.12f %.12f\n", median(times[0], BATCHES), median(times[1], BATCHES));
    }
}
