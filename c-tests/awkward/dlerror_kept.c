/* A pending dlerror() outlasts the hooks. */
#include "../check.h"
#include <dlfcn.h>

int main(void) {
    CHECK(!dlopen("absent.so", RTLD_NOW));
    provoke();
    CHECK(dlerror());
}
