/* Every way to start a program. Each test here tries them all in one situation and prints what came of it, which must
 * be the same with tamer as without. Its arguments are the program to start, and perhaps one argument for that. */
#include "../check.h"
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

/* New in glibc 2.34. A program that finds it by a weak reference may find a preload's on an older one. */
int execveat(int, const char *, char *const[], char *const[], int) __attribute__((weak));
#ifndef SYS_execveat
#define SYS_execveat 322
#endif

static const char *path;
static char **arguments, **variables, *command;

/* Each way gives the wait status, or -1 with errno. One that has no argument for the variables puts them in environ. */
#define WITH_ENVIRON(call) (environ = variables, call)

static int status_of(pid_t child) {
    int status;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    return child > 0 && waitpid(child, &status, 0) == child ? status : -1;
}

static int by_execve(void) { return execve(path, arguments, variables); }
static int by_execv(void) { return WITH_ENVIRON(execv(path, arguments)); }
static int by_execvp(void) { return WITH_ENVIRON(execvp(path, arguments)); }
static int by_execvpe(void) { return execvpe(path, arguments, variables); }
static int by_execl(void) { return WITH_ENVIRON(execl(path, arguments[0], arguments[1], NULL)); }
static int by_execlp(void) { return WITH_ENVIRON(execlp(path, arguments[0], arguments[1], NULL)); }
static int by_system(void) { return WITH_ENVIRON(system(command)); }

static int by_execle(void) {
    if (!arguments[1]) return execle(path, arguments[0], NULL, variables);
    return execle(path, arguments[0], arguments[1], NULL, variables);
}

static int by_fexecve(void) {
    int file = syscall(SYS_openat, AT_FDCWD, path, O_PATH), result = fexecve(file, arguments, variables), error = errno;
    return syscall(SYS_close, file), errno = error, result;
}

static int by_execveat(void) {
    int folder = syscall(SYS_openat, AT_FDCWD, ".", O_PATH);
    int result = execveat ? execveat(folder, path, arguments, variables, 0)
                          : syscall(SYS_execveat, folder, path, arguments, variables, 0);
    int error = errno;
    return syscall(SYS_close, folder), errno = error, result;
}

static int spawned_by(__typeof__(posix_spawn) *spawn) {
    pid_t child;
    int error = spawn(&child, path, NULL, NULL, arguments, variables);
    return error ? (errno = error, -1) : status_of(child);
}
static int by_posix_spawn(void) { return spawned_by(posix_spawn); }
static int by_posix_spawnp(void) { return spawned_by(posix_spawnp); }

static int by_vfork(void) {
    pid_t child = vfork();
    if (!child) execve(path, arguments, variables), _exit(errno);
    return status_of(child);
}

static int by_popen(void) {
    FILE *input = WITH_ENVIRON(popen(command, "w"));
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    return input ? pclose(input) : -1;
}

#define WAY(name) {#name, by_##name}
static const struct way {
    const char *name;
    int (*start)(void);
} ways[] = {WAY(execve),  WAY(execv),    WAY(execvp),      WAY(execvpe),      WAY(execl), WAY(execle), WAY(execlp),
            WAY(fexecve), WAY(execveat), WAY(posix_spawn), WAY(posix_spawnp), WAY(vfork), WAY(system), WAY(popen)};

/* What a call that returns must leave as it was. */
struct state {
    cpu_set_t cpus;
    sigset_t blocked;
    int free_descriptor;
};

static void note_state(struct state *state) {
    memset(state, 0, sizeof *state);
    state->cpus = kernel_mask();
    pthread_sigmask(SIG_BLOCK, NULL, &state->blocked);
    syscall(SYS_close, state->free_descriptor = dup(1));
}

static const struct way *way;
static int result, error, has_returned;

static void *attempt(void *unused) {
    static struct state before, after;
    char **own = environ;
    note_state(&before);
    result = way->start(), error = errno, has_returned = 1;
    note_state(&after);
    CHECK(!memcmp(&before, &after, sizeof before) && (environ == own || environ == variables));
    return unused;
}

static inline void directly(void *(*run)(void *)) { run(NULL); }

/* Tries each way in a process of its own. `runner` chooses the thread. */
static inline void try_every_way(void (*runner)(void *(*)(void *))) {
    CHECK(asprintf(&command, "%s %s", arguments[0], arguments[1] ?: "") > 0);
    for (way = ways; way < ways + sizeof ways / sizeof *ways; way++) {
        fflush(stdout);
        pid_t child = fork();
        if (!child) {
            runner(attempt);
            if (has_returned)
                printf("returned %d, errno %d; ", result, result < 0 ? error : 0);
            else
                printf("cancelled; ");
            exit(0);
        }
        int status = status_of(child);
        printf("%s: status %d\n", way->name, status);
    }
}

static inline void take_arguments(int argc, char **argv) {
    CHECK(argc == 2 || argc == 3);
    path = argv[1], arguments = argv + 1, variables = environ;
}

/* The caller's own variables, then `count` more. */
static inline char **many_variables(int count) {
    int own = 0;
    while (environ[own]) own++;
    char **all = memcpy(calloc(own + count + 1, sizeof *all), environ, own * sizeof *all);
    for (int i = 0; i < count; i++) CHECK(asprintf(all + own + i, "V%d=%d", i, i) > 0);
    return all;
}
