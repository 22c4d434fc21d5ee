/*
 * generator dump | map | none: runs two generated loops in turn at one address, the first for a
 * third of the time, and names them in a jitdump, in a perf map, or not at all. For amd64.
 */
#include <sys/mman.h>

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* 1: dec %rdi; jnz 1b; ret */
static const unsigned char LOOP[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};

static uint64_t now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static FILE *open_dump(void)
{
	uint32_t header[10] = {0x4a695444, 1, sizeof header, 62, 0, getpid()};
	char path[32];

	snprintf(path, sizeof path, "jit-%d.dump", getpid());
	FILE *file = fopen(path, "w+");
	fwrite(header, sizeof header, 1, file);
	fflush(file);
	mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0);
	return file;
}

static void dump(FILE *file, void *code, const char *name, uint64_t index)
{
	uint64_t size = 56 + strlen(name) + 1 + sizeof LOOP, address = (uintptr_t)code;
	uint64_t record[] = {size << 32, now(CLOCK_MONOTONIC), getpid(), address, address, sizeof LOOP, index};

	fwrite(record, sizeof record, 1, file);
	fwrite(name, strlen(name) + 1, 1, file);
	fwrite(LOOP, sizeof LOOP, 1, file);
}

int main(int argc, char **argv)
{
	const char *names[] = {"first_version", "second_version"};
	void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
	FILE *jitdump = strcmp(argv[1], "dump") == 0 ? open_dump() : NULL;
	char path[32];

	snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
	FILE *map = strcmp(argv[1], "map") == 0 ? fopen(path, "w") : NULL;
	memcpy(code, LOOP, sizeof LOOP);
	for (int i = 0; i < 2; i++) {
		if (jitdump)
			dump(jitdump, code, names[i], i);
		if (map) {
			fprintf(map, "%p %zx %s\n", code, sizeof LOOP, names[i]);
			fflush(map);
		}
		/* Each change of protection is reported as a new mapping. */
		for (uint64_t end = now(CLOCK_THREAD_CPUTIME_ID) + (i + 1) * 500000000ull; now(CLOCK_THREAD_CPUTIME_ID) < end;) {
			mprotect(code, 4096, PROT_READ | PROT_WRITE);
			mprotect(code, 4096, PROT_READ | PROT_EXEC);
			((void (*)(long))code)(20000000);
		}
	}
	printf("%d\n", getpid());
	return 0;
}
