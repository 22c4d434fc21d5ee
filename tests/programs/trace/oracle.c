/*
 * oracle list|count TRACE [--raw FILE:OFFSET-END:ADDRESS]...: decodes with libipt, by instructions to
 * list their addresses, or by blocks to count them. It takes images as ptxed does.
 */
#include <intel-pt.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
	static uint8_t buffer[512 << 20];
	struct pt_config config = {.size = sizeof config, .begin = buffer};
	struct pt_image_section_cache *cache = pt_iscache_alloc(NULL);
	struct pt_image *image = pt_image_alloc(NULL);
	struct pt_event event;
	unsigned long offset, end, address, count = 0;
	char file[4096];
	int status;

	config.end = buffer + fread(buffer, 1, sizeof buffer, fopen(argv[2], "r"));
	pt_iscache_set_limit(cache, 1ul << 32);
	for (int index = 4; index < argc; index += 2)
		if (sscanf(argv[index], "%[^:]:%lx-%lx:%lx", file, &offset, &end, &address) != 4 ||
		    pt_image_add_cached(image, cache, pt_iscache_add_file(cache, file, offset, end - offset, address), NULL) < 0)
			return 2;

	if (!strcmp(argv[1], "list")) {
		struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
		struct pt_insn instruction;

		pt_insn_set_image(decoder, image);
		for (status = pt_insn_sync_forward(decoder); status >= 0;)
			if (status & pts_event_pending)
				status = pt_insn_event(decoder, &event, sizeof event);
			else if ((status = pt_insn_next(decoder, &instruction, sizeof instruction)) >= 0)
				printf("%#lx\n", instruction.ip);
	} else {
		struct pt_block_decoder *decoder = pt_blk_alloc_decoder(&config);
		struct pt_block block;

		pt_blk_set_image(decoder, image);
		for (status = pt_blk_sync_forward(decoder); status >= 0;)
			if (status & pts_event_pending)
				status = pt_blk_event(decoder, &event, sizeof event);
			else
				status = pt_blk_next(decoder, &block, sizeof block), count += block.ninsn;
		printf("%lu\n", count);
	}
	if (status != -pte_eos)
		fprintf(stderr, "%s\n", pt_errstr(pt_errcode(status)));
	return status != -pte_eos;
}
