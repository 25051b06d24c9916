/* The hooks leave no descriptor open. */
#include "../check.h"

int main(void) {
    int lowest = dup(0);
    close(lowest), provoke();
    CHECK(dup(0) == lowest);
}
