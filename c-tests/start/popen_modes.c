/* Each mode of popen(), with an earlier stream open that the shell must not inherit. */
#include "../check.h"

int main(void) {
    FILE *earlier = popen("exit 5", "r");
    for (const char **mode = (const char *[]){"r", "re", "w", "we", "", "x", NULL}; *mode; mode++) {
        char line[256] = "";
        fflush(stdout);
        FILE *stream = popen(**mode == 'w' ? "cat; ./describe; exit 2" : "./describe; exit 1", *mode);
        if (!stream) {
            printf("'%s': errno %d\n", *mode, errno);
            continue;
        }
        int flags = fcntl(fileno(stream), F_GETFD);
        CHECK(**mode == 'w' ? fputs("written\n", stream) >= 0 : fgets(line, sizeof line, stream) != NULL);
        int status = pclose(stream);
        printf("'%s': flags %d, status %d, read %s\n", *mode, flags, status, line);
    }
    printf("earlier: %d\n", pclose(earlier));
}
