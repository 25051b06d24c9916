/* symbols_in_place LIBRARY FUNCTION...: prints, for each function, whether `dladdr` finds it where it belongs. */
#include "check.h"
#include <dlfcn.h>

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW);
    CHECK(library);
    for (int index = 2; index < argc; index++) {
        Dl_info place;
        CHECK(dladdr(dlsym(library, argv[index]), &place));
        puts(place.dli_sname && !strstr(place.dli_fname, "libtamer") ? "in place" : "redirected");
    }
}
