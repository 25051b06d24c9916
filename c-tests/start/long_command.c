/* popen() and system() of a command that is too long for one argument. That is no refusal, so nothing waits. */
#include "../check.h"

int main(void) {
    static char command[200000];
    memset(command, ' ', sizeof command - 1);
    FILE *stream = popen(command, "r");
    printf("popen: %d\n", stream ? pclose(stream) : -1);
    printf("system: %d\n", system(command));
}
