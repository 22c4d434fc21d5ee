/* callers ROUNDS: works under libc's qsort, in the vDSO and in a signal handler. */
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include "../spin.h"

static volatile int sink;

FUNCTION int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }
FUNCTION void in_handler(int signal) { SPIN(5); sink++; }
FUNCTION void signalled(void) { raise(SIGUSR1); sink++; }

FUNCTION void sorting(void)
{
	static int numbers[3000];
	for (int index = 0; index < 3000; index++)
		numbers[index] = rand() / 2;
	qsort(numbers, 3000, sizeof(int), compare);
	sink++;
}

FUNCTION void timing(void)
{
	struct timespec now;
	for (int calls = 0; calls < 8000; calls++)
		clock_gettime(CLOCK_MONOTONIC, &now);
	sink++;
}

int main(int argc, char **argv)
{
	signal(SIGUSR1, in_handler);
	for (int rounds = atoi(argv[1]); rounds > 0; rounds--) {
		sorting();
		timing();
		signalled();
	}
	return 0;
}
