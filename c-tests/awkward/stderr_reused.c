/* No log line lands in a data file that has taken descriptor 2. */
#include "../check.h"

int main(void) {
    close(2);
    CHECK(fileno(tmpfile()) == 2);
    provoke();
    return lseek(2, 0, SEEK_END) != 0;
}
