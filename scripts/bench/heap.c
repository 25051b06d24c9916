/* heap THREADS: so many threads take turns to fill 8 MiB and to free all but its last block.
 * Then it prints the malloc arenas, the resident KiB, and how often the process has called read(). */
#include "bench.h"
#include <malloc.h>
#include <semaphore.h>

static sem_t done;

static void churn(size_t blocks) {
    void **list = NULL;
    for (size_t i = 0; i < blocks; i++) {
        void **block = memset(malloc(4096), 1, 4096);
        *block = list, list = block;
    }
    for (void **block = *list, **next; block; block = next) next = *block, free(block);
}

static void *work(void *unused) { return churn(2048), sem_post(&done), forever(unused); }

static int arenas(void) {
    char *text;
    size_t size;
    int count = 0;
    FILE *stream = open_memstream(&text, &size);
    CHECK(malloc_info(0, stream) == 0 && fclose(stream) == 0);
    for (; (text = strstr(text, "<heap nr")); text++) count++;
    return count;
}

int main(int argc, char **argv) {
    pthread_t thread;
    CHECK(argc > 1 && sem_init(&done, 0, 0) == 0);
    churn(16);
    for (int i = atoi(argv[1]); i > 0; i--) CHECK(pthread_create(&thread, NULL, work, NULL) == 0 && !sem_wait(&done));
    long reads = own_figure("/proc/self/io", "syscr:");
    printf("%d %ld %ld\n", arenas(), own_figure("/proc/self/smaps_rollup", "Rss:"), reads);
}
