/* Work that no compiler can shorten. Each unit takes the same time in every function. */
#define SPIN(units) \
	for (long left = (units) * 100000L; left > 0; left--) \
		__asm__ volatile("" : "+r"(left))

#define FUNCTION __attribute__((noinline, used, aligned(64)))

/* Never runs. It is so large that an address placed by a wrong rule lands in it. */
#define DECOY(name) FUNCTION void name(void) { __asm__ volatile(".fill 0x8000, 1, 0"); }
