/*
 * moved same | other [forever]: replaces the page of `hot` by anonymous memory, as loaders of huge
 * pages do, and runs it. With `other` the new page holds other code. For amd64.
 *
 * moved FILE OFFSET ADDRESS: runs the function at ADDRESS of the library at OFFSET in FILE.
 */
#include <sys/mman.h>

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((section("moved"), aligned(4096), noinline)) void hot(void)
{
	for (volatile long left = 150000000; left > 0; left--)
		;
}

int main(int argc, char **argv)
{
	static char copy[4096];

	if (argc == 4) {
		char *library = mmap(NULL, 8192, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(argv[1], O_RDONLY), atol(argv[2]));

		((void (*)(void))(library + strtol(argv[3], NULL, 16)))();
		return 0;
	}
	memset(copy, 0x90, sizeof copy);
	if (strcmp(argv[1], "same") == 0)
		memcpy(copy, hot, sizeof copy);
	else
		memcpy(copy + 16, hot, 1024);
	mmap(hot, sizeof copy, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANON, -1, 0);
	memcpy(hot, copy, sizeof copy);
	mprotect(hot, sizeof copy, PROT_READ | PROT_EXEC);
	do
		hot();
	while (argc == 3);
	_exit(0);
}
