/* jit [NAME]: runs generated amd64 code, and with NAME lists it in a perf map. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	static const char countdown[] = "\x48\xff\xcf\x75\xfb\xc3"; /* dec %rdi; jnz; ret */
	void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(code, countdown, sizeof countdown);
	if (argc > 1) {
		char path[64];
		FILE *map;

		snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
		map = fopen(path, "w");
		fprintf(map, "%p %zx %s\n", code, sizeof countdown, argv[1]);
		fclose(map);
		puts(path);
	}
	((void (*)(long))code)(400000000);
	return 0;
}
