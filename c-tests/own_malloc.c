/* An allocator that calls the hooks before any constructor, and fails if one calls it back. */
#include "check.h"
#include <dlfcn.h>
#include <fcntl.h>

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

static void start_allocator(void) {
    cpu_set_t mask;
    /* With an error pending, dlsym would clear it, and before glibc 2.34 dlsym allocates. */
    CHECK(!dlsym(RTLD_DEFAULT, "absent"));
    is_starting = 1;
    sysconf(_SC_PAGESIZE), syscall(SYS_getpid), sched_getaffinity(0, sizeof mask, &mask), sched_getcpu();
    close(open("/proc/cpuinfo", O_RDONLY)), provoke();
    is_starting = 0;
    CHECK(dlerror());
}
__attribute__((used, section(".preinit_array"))) static void (*const early)(void) = start_allocator;

int main(void) { start_allocator(); }
