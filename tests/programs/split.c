/* split ROUNDS: 60% of the time in hot, 30% in warm, 10% in cool. */
#include <stdlib.h>
#include "spin.h"

FUNCTION void hot(void) { SPIN(6); }
FUNCTION void warm(void) { SPIN(3); }
FUNCTION void cool(void) { SPIN(1); }

int main(int argc, char **argv)
{
	for (int rounds = atoi(argv[1]); rounds > 0; rounds--) {
		hot();
		warm();
		cool();
	}
	return 0;
}
