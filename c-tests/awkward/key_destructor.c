/* Calls the hooks while a thread is being torn down. */
#include "../check.h"

static void destructor(void *unused) { provoking(unused); }

static void *with_key(void *argument) {
    static pthread_key_t key;
    pthread_key_create(&key, destructor), pthread_setspecific(key, &key);
    return sysconf(_SC_NPROCESSORS_ONLN), argument;
}

int main(void) { in_thread(with_key, NULL); }
