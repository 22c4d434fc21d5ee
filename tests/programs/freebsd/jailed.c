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
	struct timespec used;

	do {
		work();
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	} while (used.tv_nsec < 50000000);
	return 0;
}
#endif
