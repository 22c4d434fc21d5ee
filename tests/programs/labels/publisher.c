/* Publishes one label in three ways: for OpenTelemetry, for Polar Signals, and as plain variables. */
#define _GNU_SOURCE
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct context {
	uint8_t trace_id[16], span_id[8], valid, flags;
	uint16_t length;
	uint8_t attributes[9];
};
struct label { size_t key_length; const char *key; size_t value_length; const char *value; };
struct set { const struct label *labels; size_t count, capacity; };

/* Of a repeated key, OpenTelemetry takes the last and Polar Signals the first. Key 7 has no name. */
static const struct context contexts[2] = {
	{{0xa}, {1}, 1, 0, 9, {1, 1, 'x', 7, 1, 'y', 1, 1, 'a'}},
	{{0xb}, {2}, 1, 0, 3, {1, 1, 'b'}},
};
static const struct label labels[2][3] = {
	{{9, NULL, 1, "x"}, {5, "polar", 1, "a"}, {5, "polar", 1, "y"}},
	{{5, "polar", 1, "b"}},
};
static const struct set sets[2] = {{labels[0], 3, 3}, {labels[1], 1, 3}};

const int custom_labels_abi_version = 1;
__thread char padding[40] __attribute__((aligned(64))) = {1};
__thread const struct context *volatile otel_thread_ctx_v1;
__thread const struct set *volatile custom_labels_current_set;
__thread volatile char request[12];
static __thread volatile int number;

void publish(int side)
{
	otel_thread_ctx_v1 = &contexts[side];
	custom_labels_current_set = &sets[side];
	request[0] = 'a' + side;
	number = 10 + side;
}

/* The process context: the schema's version, and the names of attributes 0 and 1. */
void start_publishing(void)
{
	static const char payload[] =
		"\x12\x26\x0a\x1a" "threadlocal.schema_version" "\x12\x08\x0a\x06" "tls_v1"
		"\x12\x34\x0a\x1d" "threadlocal.attribute_key_map"
		"\x12\x13\x2a\x11\x0a\x07\x0a\x05" "other" "\x0a\x06\x0a\x04" "otel";
	struct { char signature[8]; uint32_t version, length; uint64_t time, payload; } header =
		{{'O', 'T', 'E', 'L', '_', 'C', 'T', 'X'}, 2, sizeof payload - 1, 1, (uintptr_t)payload};
	int file = memfd_create("OTEL_CTX", 0);

	if (write(file, &header, sizeof header) > 0)
		mmap(NULL, sizeof header, PROT_READ, MAP_PRIVATE, file, 0);
}
