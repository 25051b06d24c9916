/* Calls the hooks where something that they might want is not to be had. Exit status 0 means unharmed. */
#include "check.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

static void read_cpuinfo(void) {
    char start[10] = "";
    int file = open("/proc/cpuinfo", O_RDONLY);
    CHECK(read(file, start, 9) == 9 && !strcmp(start, "processor") && close(file) == 0);
}

static void no_free_descriptor(void) {
    int last = 0;
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, 16}) == 0);
    for (int file; (file = dup(0)) >= 0;) last = file;
    provoke(), close(last), read_cpuinfo();
}

/* A write to any file, the log and a file in memory too, now raises SIGXFSZ. */
static void no_file_size(void) {
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0}) == 0);
    provoke(), read_cpuinfo();
}

static void no_address_space(void) {
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){0, 0}) == 0);
    provoke(), read_cpuinfo();
}

static void no_environment(void) { clearenv(), provoke(); }

/* The loader's lock is held while that library's constructor joins a thread. */
static void inside_dlopen(void) { CHECK(dlopen("./joins_in_constructor.so", RTLD_NOW)); }

static void handler(int number) { provoking(&number), read_cpuinfo(); }

static void inside_handlers(void) {
    signal(SIGALRM, handler), ualarm(50, 1000);
    for (double end = now() + 0.2; now() < end;) provoke();
}

/* The child returns from syscall() on a stack that holds nothing but a return address, so no frame may be in the way.
 */
static void leave(void) { _exit(7); }

static void clone_by_syscall(void) {
#ifdef __x86_64__
    static void (*stack[8192])(void);
    int status;
    stack[8190] = leave;
    long child = syscall(SYS_clone, SIGCHLD, &stack[8190], 0, 0, 0);
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7);
#else
    if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) leave();
    CHECK(wait(NULL) > 0);
#endif
}

int main(int argc, char **argv) {
    static const struct behaviour all[] = {BEHAVIOUR(no_free_descriptor), BEHAVIOUR(no_file_size),
                                           BEHAVIOUR(no_address_space),   BEHAVIOUR(no_environment),
                                           BEHAVIOUR(inside_dlopen),      BEHAVIOUR(inside_handlers),
                                           BEHAVIOUR(clone_by_syscall),   {0}};
    return run_named(all, argc, argv);
}
