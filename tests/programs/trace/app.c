/* app ROUNDS: branches of every kind, a library that is loaded late, and a call into the vDSO. */
#include <dlfcn.h>
#include <stdlib.h>
#include <time.h>

static int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }
static int recurse(int depth) { return depth ? recurse(depth - 1) + 1 : 0; }

int main(int argc, char **argv)
{
	int (*late)(int) = dlsym(dlopen("./late.so", RTLD_LAZY), "late"), numbers[40];
	struct timespec now;

	for (int rounds = atoi(argv[1]); rounds > 0; rounds--) {
		for (int index = 0; index < 40; index++)
			numbers[index] = late(index + rounds);
		qsort(numbers, 40, sizeof(int), compare);
	}
	clock_gettime(CLOCK_MONOTONIC, &now);
	return recurse(100) != 100;
}
