/* deep ROUNDS: works 20 calls deep, then prints its wall and CPU seconds. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "spin.h"

FUNCTION void descend(int depth)
{
	if (depth > 0)
		descend(depth - 1);
	SPIN(2);
}

static double seconds(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	double start = seconds(CLOCK_MONOTONIC);
	for (int rounds = atoi(argv[1]); rounds > 0; rounds--)
		descend(19);
	printf("%f %f\n", seconds(CLOCK_MONOTONIC) - start, seconds(CLOCK_PROCESS_CPUTIME_ID));
	return 0;
}
