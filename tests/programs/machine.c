/*
 * machine ROUNDS: a small stack machine, whose paths are far from equally likely, so that a profile
 * has something to tell a compiler. It prints a checksum, to
 * standard error because a tracer uses the output.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PUSH, ADD, MIX, CLAMP, SWAP, APPLY, CHECK, DROP };

static unsigned stack[16], faults;

static unsigned rotate(unsigned value, int bits)
{
	return value << bits | value >> (32 - bits);
}

static unsigned mix(unsigned value)
{
	if (value % 61 == 0)
		return ~value;
	return rotate(value * 2654435761u, 7) ^ rotate(value, 19);
}

static unsigned halve(unsigned value) { return value / 2 + 1; }
static unsigned triple(unsigned value) { return value * 3; }
static unsigned (*volatile helpers[])(unsigned) = {halve, triple};

static __attribute__((noinline)) void complain(unsigned value)
{
	char words[32];

	snprintf(words, sizeof words, "odd value %u", value);
	faults += strlen(words);
}

static __attribute__((noinline)) unsigned run(const char *code, int length, unsigned seed)
{
	unsigned *top = stack, other;

	for (int at = 0; at < length; at++) {
		switch (code[at]) {
		case PUSH:
			*++top = seed + at;
			break;
		case ADD:
			top[-1] += top[0], top--;
			break;
		case MIX:
			*top = mix(*top);
			break;
		case CLAMP:
			if (*top > 4200000000u)
				*top %= 1000003;
			break;
		case SWAP:
			other = top[0], top[0] = top[-1], top[-1] = other;
			break;
		case APPLY:
			*top = helpers[*top % 16 == 0](*top);
			break;
		case CHECK:
			if (*top % 997 == 0)
				complain(*top);
			break;
		case DROP:
			top--;
		}
	}
	return *top;
}

int main(int count, char **arguments)
{
	static const char code[] = {PUSH, MIX, PUSH, MIX, MIX, SWAP, ADD, CLAMP, MIX, APPLY, PUSH, DROP, MIX, CHECK};
	unsigned sum = 1;

	for (long left = count > 1 ? atol(arguments[1]) : 0; left > 0; left--)
		sum += run(code, sizeof code - count + 2, sum);
	fprintf(stderr, "%u %u\n", sum, faults);
}
