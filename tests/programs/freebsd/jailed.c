/*
 * With -DNAME=..., a library whose one function has that name. Without, a program that spends a
 * twentieth of a second in it.
 */
#include <time.h>

#include "../spin.h"

#ifdef NAME
FUNCTION static void NAME(void) { SPIN(10); }
void (*work)(void) = NAME;
#else
extern void (*work)(void);

int main(void)
{
	struct timespec start, now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	do {
		work();
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	} while ((now.tv_sec - start.tv_sec) * 1e9 + (now.tv_nsec - start.tv_nsec) < 50e6);
	return 0;
}
#endif
