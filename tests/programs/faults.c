/* burst takes 90% of the page faults, quickly, and trickle 10%, slowly. */
#include <sys/mman.h>
#include "spin.h"

#define PAGE 4096L

static volatile char *fresh(long pages)
{
	char *start = mmap(0, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(start, pages * PAGE, MADV_NOHUGEPAGE);
	return start;
}

FUNCTION void burst(void)
{
	volatile char *start = fresh(45000);

	for (long page = 0; page < 45000; page++)
		start[page * PAGE] = 1;
}

FUNCTION void trickle(void)
{
	volatile char *start = fresh(5000);

	for (long page = 0; page < 5000; page++) {
		start[page * PAGE] = 1;
		for (volatile long wait = 0; wait < 100000; wait++)
			;
	}
}

int main(void)
{
	trickle();
	burst();
}
