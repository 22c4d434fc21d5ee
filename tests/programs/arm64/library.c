#include "../spin.h"

DECOY(library_decoy_before)
FUNCTION void library_warm(void) { SPIN(3); }
DECOY(library_decoy_after)
