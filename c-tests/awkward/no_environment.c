/* Calls the hooks while environ is null. */
#include "../check.h"

int main(void) { clearenv(), provoke(); }
