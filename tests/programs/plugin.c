/* A library whose work is done in the function NAME. */
#include "spin.h"

FUNCTION static void NAME(long units) { SPIN(units); }

void run(long units) { NAME(units); }
