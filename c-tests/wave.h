/* Makes a burst of short threads reach its task limit, however slowly the machine starts them. */
static volatile double newest_began;
static volatile int has_stalled;

/* A thread's work. Until one has ended, none does while more are still arriving. */
static inline void ride_the_wave(long milliseconds) {
    newest_began = now();
    usleep(1000 * milliseconds);
    while (!has_stalled && now() - newest_began < 0.3) usleep(10000);
    has_stalled = 1;
}
