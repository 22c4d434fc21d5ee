/* 60% of the time in program_hot, 30% in library_warm, 10% in program_cool. It needs no C library. */
#include "../spin.h"

void library_warm(void);

DECOY(program_decoy_before)
FUNCTION void program_hot(void) { SPIN(6); }
FUNCTION void program_cool(void) { SPIN(1); }

void _start(void)
{
	for (int round = 0; round < 400; round++) {
		program_hot();
		library_warm();
		program_cool();
	}
	__asm__ volatile("mov x0, #0; mov x8, #93; svc #0"); /* exit(0) */
}

DECOY(program_decoy_after)
