/* An allocator that calls the hooks before any constructor, and fails if one calls it back. */
#include "check.h"
#include <dlfcn.h>
#include <fcntl.h>

/* This early, its own sched_getcpu and CPU count crash, and so does a dlsym that fails. */
#if defined __GLIBC__ && __GLIBC_MINOR__ < 34
#define IS_OLD_GLIBC 1
#else
#define IS_OLD_GLIBC 0
#endif

static char arena[1 << 22] __attribute__((aligned(16)));
static size_t used;
static volatile int is_starting;

void *malloc(size_t size) {
    if (is_starting) _exit(3);
    return arena + __sync_fetch_and_add(&used, (size + 15) & ~15ul);
}
void *calloc(size_t count, size_t size) {
    void *(*volatile allocate)(size_t) = malloc;
    return allocate(count * size);
}
void *realloc(void *old, size_t size) { return old ? memmove(malloc(size), old, size) : malloc(size); }
void free(void *unused) { (void)unused; }

static void call_hooks(void) {
    cpu_set_t mask;
    is_starting = 1;
    sysconf(_SC_PAGESIZE), syscall(SYS_getpid), sched_getaffinity(0, sizeof mask, &mask);
    if (!IS_OLD_GLIBC) sched_getcpu(), sysconf(_SC_NPROCESSORS_ONLN);
    close(open("/proc/cpuinfo", O_RDONLY)), sched_setaffinity(0, 0, &mask);
    is_starting = 0;
}

/* A hook that used dlsym would allocate before glibc 2.34, and clear a pending error after. */
static void start_allocator(void) {
    CHECK(IS_OLD_GLIBC || !dlsym(RTLD_DEFAULT, "absent"));
    call_hooks();
    CHECK(IS_OLD_GLIBC || dlerror());
}
__attribute__((used, section(".preinit_array"))) static void (*const early)(void) = start_allocator;

int main(void) { start_allocator(); }
