/*
 * Publishes a Polar Signals label whose value lies in a page that it never touches, and works until
 * a recorder has mapped that page and for a while after.
 */
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>
#include "../spin.h"

struct label { size_t key_length; const char *key; size_t value_length; const char *value; };
struct set { const struct label *labels; size_t count, capacity; };

const int custom_labels_abi_version = 1;
__thread const struct set *volatile custom_labels_current_set;

static int is_mapped(const void *page)
{
	uint64_t entry = 0;
	int file = open("/proc/self/pagemap", O_RDONLY);

	pread(file, &entry, sizeof entry, (uintptr_t)page / getpagesize() * sizeof entry);
	close(file);
	return entry >> 63;
}

FUNCTION void work_a(void) { SPIN(10000); }

int main(void)
{
	/* The program's own file has "ELF" after its first byte. */
	const char *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0);
	char key[] = "polar";
	struct label label = {5, key, 3, page + 1};
	struct set set = {&label, 1, 1};

	custom_labels_current_set = &set;
	alarm(60);
	while (!is_mapped(page))
		SPIN(10);
	work_a();
	custom_labels_current_set = NULL;
	return 0;
}
