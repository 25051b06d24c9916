/* Stands in for a library that tamer knows, under that library's file name, with the symbols that it is known by. */
int omp_get_max_threads(void);
void omp_set_num_threads(int);

void XGQuantileDMatrixCreateFromCallback(void) {}
void PyInit__openmp_helpers(void) {}
int LGBM_DEFAULT_NUM_THREADS = -1, LGBM_MAX_NUM_THREADS = -1;

#ifdef TORCH
/* at::get_num_threads and at::set_num_threads, which it calls through its own imports. */
int _ZN2at15get_num_threadsEv(void) { return omp_get_max_threads(); }
void _ZN2at15set_num_threadsEi(int size) { omp_set_num_threads(size); }
void library_start(void) { omp_set_num_threads(omp_get_max_threads()); }
void library_set(int size) { _ZN2at15set_num_threadsEi(size); }
int library_answer(void) { return _ZN2at15get_num_threadsEv(); }
#else
void library_start(void) {}
void library_set(int size) { LGBM_DEFAULT_NUM_THREADS = size; }
int library_answer(void) { return omp_get_max_threads(); }
#endif

/* With a size of 0, the region names none. */
int library_team(int size) {
    int members = 0;
    if (size == 0) {
#pragma omp parallel reduction(+ : members)
        members++;
    } else {
#pragma omp parallel num_threads(size) reduction(+ : members)
        members++;
    }
    return members;
}
