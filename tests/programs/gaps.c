/*
 * Spins for two seconds under 32 KiB of stack, and prints the share of that time which short
 * interruptions took. Unlike a program's run time, that hardly varies with the machine's speed.
 */
#include <stdio.h>
#include <string.h>
#include <time.h>

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

int main(void)
{
	char room[32 << 10];
	long start = now(), last = start, taken = 0;

	memset(room, 1, sizeof room);
	while (last - start < 2000000000L) {
		long gap = now() - last;

		last += gap;
		if (gap > 1000 && gap < 200000)
			taken += gap;
	}
	printf("%f\n", (double)taken / (last - start) * room[0]);
	return 0;
}
