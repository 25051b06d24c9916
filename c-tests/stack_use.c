/* stack_use NAME: prints how many bytes of stack that path through the hooks takes, from its first use on. */
#include "check.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>

static void count(void) { sysconf(_SC_NPROCESSORS_ONLN); }
static void cpuinfo(void) { open("/proc/cpuinfo", O_RDONLY), sched_getcpu(); }

static cpu_set_t below_count, not_allowed;
static pthread_attr_t pinning;

static void pin(void) {
    count(), sched_setaffinity(0, sizeof below_count, &below_count), sched_getcpu();
    sched_setaffinity(0, sizeof not_allowed, &not_allowed);
}

static void attribute(void) {
    pthread_t thread;
    pthread_create(&thread, &pinning, forever, NULL);
}

static void refusal(void) {
    pthread_t thread;
    while (pthread_create(&thread, NULL, forever, NULL) == 0) {}
}

static void denial(void) { process_vm_readv(getpid(), NULL, 0, NULL, 0, 0), mlock(count, 1ul << 40); }

static void memory(void) { sysconf(_SC_PHYS_PAGES), open("/proc/meminfo", O_RDONLY); }

/* A static program, with a pin to hand on. The kernel refuses the arguments, so the call returns. */
static char *too_long[] = {"busybox", NULL, NULL};
static void start(void) {
    count(), sched_setaffinity(0, sizeof below_count, &below_count), execv("/bin/busybox", too_long);
}

/* Under a memory limit, with a child that passes it. */
static void killed(void) {
    int status;
    if (!fork()) execl("./job", "job", "90", "1", NULL), _exit(1);
    CHECK(wait(&status) > 0 && status == SIGKILL);
}

static unsigned char stack[1 << 17] __attribute__((aligned(4096))), *top;
static char **arguments;

static void *measured(void *argument) {
    static const struct behaviour all[] = {
        BEHAVIOUR(count),  BEHAVIOUR(cpuinfo), BEHAVIOUR(pin),   BEHAVIOUR(attribute), BEHAVIOUR(refusal),
        BEHAVIOUR(denial), BEHAVIOUR(memory),  BEHAVIOUR(start), BEHAVIOUR(killed),    {0}};
    top = __builtin_frame_address(0);
    CHECK(run_named(all, 2, arguments) == 0);
    unsigned char *deepest = stack;
    while (*deepest == 0xa5) deepest++;
    printf("%ld\n", top - deepest), exit(0);
    return argument;
}

int main(int argc, char **argv) {
    pthread_attr_t attributes;
    CHECK(argc == 2);
    below_count = only(1), not_allowed = only(60);
    pthread_attr_init(&pinning);
#ifdef __GLIBC__
    pthread_attr_setaffinity_np(&pinning, sizeof not_allowed, &not_allowed);
#endif
    too_long[1] = memset(calloc(1, 200000), 'x', 199999);
    arguments = argv, memset(stack, 0xa5, sizeof stack);
    pthread_attr_init(&attributes), pthread_attr_setstack(&attributes, stack, sizeof stack);
    in_thread(measured, &attributes);
}
