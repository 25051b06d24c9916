/* stack_use NAME: prints how many bytes of stack that path through the hooks takes, from its first use on. */
#include "check.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>

static void count(void) { sysconf(_SC_NPROCESSORS_ONLN); }
static void cpuinfo(void) { open("/proc/cpuinfo", O_RDONLY), sched_getcpu(); }

static void pin(void) {
    static cpu_set_t mask;
    count(), CPU_SET(1, &mask), sched_setaffinity(0, sizeof mask, &mask), sched_getcpu();
    CPU_ZERO(&mask), CPU_SET(60, &mask), sched_setaffinity(0, sizeof mask, &mask);
}

static void refusal(void) {
    pthread_t thread;
    while (pthread_create(&thread, NULL, forever, NULL) == 0) {}
}

static void denial(void) { process_vm_readv(getpid(), NULL, 0, NULL, 0, 0), mlock(count, 1ul << 40); }

static unsigned char stack[1 << 17] __attribute__((aligned(4096))), *top;
static char **arguments;

static void *measured(void *argument) {
    static const struct behaviour all[] = {BEHAVIOUR(count), BEHAVIOUR(cpuinfo), BEHAVIOUR(pin), BEHAVIOUR(refusal), BEHAVIOUR(denial), {0}};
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
    arguments = argv, memset(stack, 0xa5, sizeof stack);
    pthread_attr_init(&attributes), pthread_attr_setstack(&attributes, stack, sizeof stack);
    in_thread(measured, &attributes);
}
