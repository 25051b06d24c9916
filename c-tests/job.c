/* job MIB MILLISECONDS [SLEEP]: computes for that long, and grows to that size in the first two thirds, as a compiler
 * does. Then it sleeps for so many milliseconds. It prints one line as it ends. As `cc1plus` it stands in for a
 * compiler. */
#include "check.h"

int main(int count, char **words) {
    CHECK(count >= 3);
    long pages = atol(words[1]) * 256, ticks = atol(words[2]) * (CLOCKS_PER_SEC / 1000);
    volatile char *memory = mmap(NULL, pages * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    madvise((void *)memory, pages * 4096, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++) {
        memory[page * 4096] = 1;
        while (page % 64 == 63 && clock() < ticks * 2 / 3 * (page + 1) / pages) {}
    }
    while (clock() < ticks) {}
    if (count > 3) usleep(atol(words[3]) * 1000);
    puts("done");
}
