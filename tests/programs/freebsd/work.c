/*
 * work MODE AMOUNT, for the tests on FreeBSD. But for faults, AMOUNT is in milliseconds of CPU time.
 *
 * split:  60% in hot, 30% in warm and 10% in cool, which have no frames and are called by one_round.
 * family: 20% in parent, 30% in forked children, and 50% in children that exec.
 * calls:  user code, long system calls and short ones. It prints the share of each, after
 *         a name that only its stacks hold.
 * awkward: half with a frame pointer that leads nowhere, and half 100 calls deep.
 * faults: touches AMOUNT pages. forked-faults has a child do that.
 */
#include <sys/mman.h>
#include <sys/wait.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "../spin.h"

/* Keeps the last call of a function from becoming a jump. */
#define KEEP __asm__ volatile("")
#define LONG_READ (32 << 20)

FUNCTION void hot(void) { SPIN(6); }
FUNCTION void warm(void) { SPIN(3); }
FUNCTION void cool(void) { SPIN(1); }
FUNCTION void one_round(void) { hot(); warm(); cool(); KEEP; }
FUNCTION void parent(void) { SPIN(2); }
FUNCTION void forked(void) { SPIN(3); }
FUNCTION void execed(void) { SPIN(5); }

static double milliseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

/* Returns the time that it took. Inlined, it calls `work` directly, as mending needs. */
static inline __attribute__((always_inline)) double repeat(void (*work)(void), double amount)
{
	double start = milliseconds(), spent;

	do
		work();
	while ((spent = milliseconds() - start) < amount);
	return spent;
}

/* They take turns at equal rounds of work, as an emulator's speed varies. */
static void family(const char *program, double amount)
{
	for (int turn = 0; turn < 10; turn++) {
		double start = milliseconds();
		char text[32];
		int rounds = 0;

		for (; milliseconds() - start < 0.02 * amount; rounds++)
			parent();
		if (fork() == 0) {
			for (int i = 0; i < rounds; i++)
				forked();
			_exit(0);
		}
		wait(NULL);
		snprintf(text, sizeof text, "%d", rounds);
		if (fork() == 0) {
			execl(program, program, "child", text, NULL);
			_exit(1);
		}
		wait(NULL);
	}
}

static char *buffer;
static int zeros;

FUNCTION void compute(void) { SPIN(13); }
FUNCTION void read_long(void) { read(zeros, buffer, LONG_READ); KEEP; }

FUNCTION void call_often(void)
{
	for (int i = 0; i < 1000; i++)
		getppid();
	KEEP;
}

static void calls(double amount)
{
	double in_user = 0, in_long = 0, in_short = 0, all = 0;

	/* One page many times over, so that the reads take time but no memory. */
	int page = shm_open(SHM_ANON, O_RDWR, 0600), size = 1 << 20;
	ftruncate(page, size);
	buffer = mmap(NULL, LONG_READ, PROT_NONE, MAP_ANON, -1, 0);
	for (int at = 0; at < LONG_READ; at += size)
		mmap(buffer + at, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, page, 0);
	memset(buffer, 1, size);
	mlock(buffer, LONG_READ);
	zeros = open("/dev/zero", O_RDONLY);
	for (; all < amount; all = in_user + in_long + in_short) {
		double spent = repeat(read_long, 0);

		in_long += spent;
		in_user += repeat(compute, spent / 2);
		in_short += repeat(call_often, spent / 2);
	}
	printf("compute %f\nsys_read %f\ncall_often %f\n", in_user / all, in_long / all, in_short / all);
}

FUNCTION void with_junk(void)
{
	long steps = 200000;

#ifdef __aarch64__
	__asm__ volatile("mov x9, x29; add x29, sp, #0xf00000; 1: subs %0, %0, #1; b.ne 1b; mov x29, x9"
	    : "+r"(steps) : : "x9", "cc");
#else
	__asm__ volatile("mov %%rbp, %%rdx; lea 0xf00000(%%rsp), %%rbp; 1: dec %0; jnz 1b; mov %%rdx, %%rbp"
	    : "+r"(steps) : : "rdx", "cc");
#endif
}

FUNCTION void descend(int levels)
{
	if (levels > 1)
		descend(levels - 1);
	else
		hot();
	KEEP;
}

FUNCTION void descend_far(void) { descend(100); KEEP; }

static void faults(long pages)
{
	for (long size = getpagesize(); pages > 0; pages--) {
		volatile char *page = mmap(NULL, size, PROT_WRITE, MAP_ANON, -1, 0);

		*page = 1;
		munmap((void *)page, size);
	}
}

int main(int argc, char **argv)
{
	const char *mode = argv[1];
	double amount = atof(argv[2]);

	if (strcmp(mode, "split") == 0)
		repeat(one_round, amount);
	else if (strcmp(mode, "family") == 0)
		family(argv[0], amount);
	else if (strcmp(mode, "child") == 0)
		for (int i = 0; i < amount; i++)
			execed();
	else if (strcmp(mode, "calls") == 0)
		calls(amount);
	else if (strcmp(mode, "awkward") == 0)
		repeat(descend_far, repeat(with_junk, amount / 2));
	else if (strcmp(mode, "faults") == 0)
		faults(amount);
	else if (strcmp(mode, "forked-faults") == 0)
		fork() == 0 ? faults(amount) : (void)wait(NULL);
	else
		return 2;
	return 0;
}
