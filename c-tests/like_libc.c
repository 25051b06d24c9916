/* Prints the result and errno of calls in which tamer has no reason to step in. They must be libc's own. */
#include "check.h"
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>

#define SHOW(call) (errno = EDOM, result = (long)(call), printf("%s = %ld, errno %d\n", #call, result, errno))
/* A pthread function that fails also sets errno under tamer, on purpose. */
#define SHOW_PTHREAD(call) \
    (errno = EDOM, result = (call), printf("%s = %ld, errno %d\n", #call, result, result ? 0 : errno))

static long result;
static char *page;

static void masks(void) {
    static unsigned char big[4097];
    cpu_set_t own = kernel_mask(), *volatile bad = (cpu_set_t *)(page + 4096), *volatile null = NULL;
    cpu_set_t *odd = (cpu_set_t *)(big + 1), *at_edge = (cpu_set_t *)(page + 4096 - 64);
    for (size_t *size = (size_t[]){0, 1, 3, 7, 8, 9, 32, 64, 128, 1024, 4096, 1}, i = 0; i < 11; i++, size++) {
        printf("size %zu\n", *size);
        SHOW(sched_getaffinity(0, *size, odd)), SHOW(syscall(SYS_sched_getaffinity, 0, *size, odd));
        SHOW_PTHREAD(pthread_getaffinity_np(pthread_self(), *size, odd));
        memset(big, 0, sizeof big), memcpy(big + 1, &own, sizeof own);
        SHOW(sched_setaffinity(0, *size, odd)), SHOW(syscall(SYS_sched_setaffinity, 0, *size, odd));
        SHOW_PTHREAD(pthread_setaffinity_np(pthread_self(), *size, odd));
    }
    SHOW(sched_getaffinity(0, sizeof own, bad)), SHOW(sched_getaffinity(0, sizeof own, null));
    SHOW(syscall(SYS_sched_setaffinity, 0, sizeof own, bad)), SHOW(syscall(SYS_sched_setaffinity, 0, sizeof own, null));
    SHOW(sched_setaffinity(0, 8, bad)), SHOW_PTHREAD(pthread_setaffinity_np(pthread_self(), 8, bad));
    memcpy(at_edge, &own, 64), SHOW(syscall(SYS_sched_setaffinity, 0, 4096, at_edge));
    SHOW(sched_getaffinity(0x7ffffff0, sizeof own, odd)), SHOW(sched_setaffinity(-5, sizeof own, &own));
    SHOW(sched_getaffinity(getppid(), sizeof own, odd)), SHOW(CPU_COUNT_S(sizeof own, odd));
    SHOW(syscall(SYS_getcpu, NULL, NULL, NULL)), SHOW(syscall(SYS_getcpu, bad, NULL, NULL));
}

static void files(void) {
    char *volatile bad = page + 4096, *volatile null = NULL, name[] = "/tmp/like-libc-XXXXXX";
    struct stat status;
    int file;
    SHOW(open(bad, O_RDONLY)), SHOW(open(null, O_RDONLY)), SHOW(openat(-1, "cpuinfo", O_RDONLY)),
        SHOW(open("", O_RDONLY));
    SHOW(open("/proc/cpuinfo", O_RDONLY | O_DIRECTORY)), SHOW(open("/proc/cpuinfo", O_CREAT | O_EXCL, 0));
    SHOW(fopen("/absent/cpuinfo", "r")), SHOW(fopen("/proc/cpuinfo", "?"));
    for (int *flags = (int[]){O_CLOEXEC, O_NONBLOCK, O_PATH, 0}, i = 0; i < 4; i++, flags++) {
        SHOW(file = open("/proc/cpuinfo", *flags)), SHOW(fcntl(file, F_GETFD)), SHOW(fcntl(file, F_GETFL));
        SHOW(write(file, "x", 1)), SHOW(lseek(file, 0, SEEK_CUR)), close(file);
    }
    CHECK(mkdtemp(name) && chdir(name) == 0);
    SHOW(file = open("online", O_CREAT | O_WRONLY, 0640)), SHOW(write(file, "mine", 4)),
        SHOW((fstat(file, &status), status.st_mode));
    SHOW(read(file = open("online", O_RDONLY), page, 99));
    SHOW(pread(file, page, 99, 0)), SHOW(pread(-1, page, 1, 0)), SHOW(lseek(file, -1, SEEK_SET)), SHOW(lseek(-1, 0, 0));
    FILE *stream = fopen("/proc/loadavg", "r");
    SHOW(fseek(stream, 0, SEEK_SET)), SHOW(fseeko(stream, -1, SEEK_SET)), SHOW((rewind(stream), ftell(stream)));
    SHOW(getloadavg((double *)page, 9)), SHOW(getloadavg((double *)page, 0));
    unlink("online"), rmdir(name);
}

static void others(void) {
    struct sched_param *volatile bad = (struct sched_param *)(page + 4096), wrong = {.sched_priority = 5};
    struct iovec here = {page, 1}, nowhere = {page + 4096, 1};
    /* Below every address that mmap chooses. A hole made by munmap would be filled again, as by stdio's buffer. */
    void *unmapped = (void *)4096;
    pid_t child;
    SHOW(sysconf(-1)), SHOW(sysconf(_SC_PAGESIZE)), SHOW(sysconf(_SC_TZNAME_MAX)),
        SHOW(sysconf(_SC_NPROCESSORS_ONLN) > 0);
    SHOW(syscall(99999)), SHOW(syscall(SYS_mmap, 0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 1));
    SHOW(process_vm_readv(getpid(), &here, 1, &here, 1, 0)),
        SHOW(process_vm_writev(getpid(), &here, 1, &nowhere, 1, 0));
    SHOW(process_vm_readv(getpid(), &here, 1, &here, 1, 7));
    SHOW(mlock(page, 1)), SHOW(mlock(unmapped, 1)), SHOW(mlockall(0));
    SHOW(sched_setscheduler(0, SCHED_OTHER, bad)), SHOW(sched_setscheduler(0, SCHED_OTHER, &wrong));
    SHOW_PTHREAD(pthread_setschedparam(pthread_self(), SCHED_OTHER, &wrong));
    SHOW(in_thread(nothing, NULL));
    SHOW(posix_spawn(&child, "/absent", NULL, NULL, (char *[]){"absent", NULL}, NULL));
    SHOW((child = fork()) ? waitpid(child, NULL, 0) == child : (_exit(0), 0));
}

int main(int argc, char **argv) {
    page = mmap(NULL, 2 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(page + 4096, 4096, PROT_NONE) == 0);
    if (argc > 1 && argv[1]) sysconf(_SC_NPROCESSORS_ONLN);
    masks(), files(), others();
}
