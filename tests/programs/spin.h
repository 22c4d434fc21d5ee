/* Work that no compiler can shorten. Each unit takes the same time in every function, and about
 * the same on every processor, as each multiplication waits for the last. */
#define SPIN(units) \
	for (register long left = (units) * 100000L, product = 1; left > 0; left--) { \
		__asm__ volatile("" : "+r"(product)); \
		product *= product; \
		product *= product; \
	}

#define FUNCTION __attribute__((noinline, used, aligned(64)))

/* Never runs. It is so large that an address placed by a wrong rule lands in it. */
#define DECOY(name) FUNCTION void name(void) { __asm__ volatile(".fill 0x8000, 1, 0"); }
