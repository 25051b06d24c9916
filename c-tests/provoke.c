/* Asks for the count, and makes one call that fails and is logged. */
#include "check.h"

int main(void) { provoke(); }
