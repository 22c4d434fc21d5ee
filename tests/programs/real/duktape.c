/* Runs the script on standard input in Duktape, and prints its last value. */
#include <stdio.h>
#include "duktape.h"

int main(void)
{
	static char script[1 << 16];
	duk_context *engine = duk_create_heap_default();
	int failed = duk_peval_lstring(engine, script, fread(script, 1, sizeof script, stdin));

	puts(duk_safe_to_string(engine, -1));
	return failed;
}
