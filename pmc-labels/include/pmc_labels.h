/* Publishes a thread's labels to `pmcstat-rs --labels`. Link with libpmc_labels.a. */
#ifndef PMC_LABELS_H
#define PMC_LABELS_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct pmc_label {
	const char *key;
	const char *value;
};

/*
 * Replaces the calling thread's labels; a count of 0 removes them. Returns 0, or -1 if they cannot
 * be published, and then the thread has none. They must fit in 224 bytes, of which each takes two
 * besides its key and value. It is not for signal handlers.
 */
int pmc_labels_set(const struct pmc_label *labels, size_t count);

#ifdef __cplusplus
}
#endif

#endif
