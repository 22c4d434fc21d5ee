/*
 * encode [gaps] < STEPS > TRACE: makes of step's output the trace that a processor could, with
 * libipt's encoder. It prints the addresses that the trace holds on standard error.
 * With `gaps`, the trace also enters a kernel and overflows. STAMP in the environment delays it.
 */
#include <intel-pt.h>
#include <stdio.h>
#include <stdlib.h>

static struct pt_encoder *encoder;
static uint64_t last_address, outcomes, returns[1 << 16], stamp = 1000;
static int outcome_count, depth, compressible;

static void put(struct pt_packet packet)
{
	if (pt_enc_next(encoder, &packet) < 0)
		abort();
}
#define PUT(kind, ...) put((struct pt_packet){.type = ppt_##kind, .payload = {__VA_ARGS__}})

static void flush(void)
{
	if (outcome_count)
		put((struct pt_packet){outcome_count > 6 ? ppt_tnt_64 : ppt_tnt_8, 0, {.tnt = {outcome_count, outcomes}}});
	outcomes = outcome_count = 0;
}

static void outcome(int is_taken)
{
	outcomes = outcomes << 1 | is_taken;
	if (++outcome_count == 47 || (outcome_count == 6 && rand() % 20))
		flush();
}

/* Uses each compression that can give the address, the shortest most often. 0 is no address. */
static void address(enum pt_packet_type type, uint64_t to)
{
	uint64_t differs = to ^ last_address;
	int least = rand() % 8 ? 0 : rand() % 5;
	enum pt_ip_compression how = !to ? pt_ipc_suppressed :
		least < 1 && !(differs >> 16) ? pt_ipc_update_16 :
		least < 2 && !(differs >> 32) ? pt_ipc_update_32 :
		least < 3 && !(differs >> 48) ? pt_ipc_update_48 : least < 4 ? pt_ipc_sext_48 : pt_ipc_full;

	flush();
	put((struct pt_packet){type, 0, {.ip = {how, to}}});
	last_address = to ? to : last_address;
}

static void checkpoint(uint64_t at)
{
	flush();
	last_address = compressible = 0;
	PUT(psb);
	PUT(tsc, .tsc = {stamp += 100});
	PUT(tma, .tma = {0, 0});
	PUT(cbr, .cbr = {30});
	PUT(mode, .mode = {pt_mol_exec, {.exec = {1, 0}}});
	if (at)
		address(ppt_fup, at);
	PUT(psbend);
}

static void resume(uint64_t at)
{
	PUT(tsc, .tsc = {stamp += 100});
	address(ppt_tip_pge, at);
}

static void enter_kernel(uint64_t back)
{
	address(ppt_tip, 0xffffffff81000000);
	outcome(1);
	outcome(0);
	address(ppt_tip, 0xffffffff81234567);
	outcome(1);
	address(ppt_tip, back);
}

struct step { uint64_t address, back; char kind; };

static struct step read_step(void)
{
	struct step step = {0};
	return scanf("%lx %c %lx", &step.address, &step.kind, &step.back) == 3 ? step : (struct step){0};
}

int main(int argc, char **argv)
{
	static uint8_t buffer[64 << 20];
	struct pt_config config = {.size = sizeof config, .begin = buffer, .end = buffer + sizeof buffer};
	struct step step = read_step(), next;
	int has_gaps = argc > 1;
	uint64_t size;

	setvbuf(stderr, NULL, _IOFBF, 1 << 16);
	stamp += getenv("STAMP") ? atoi(getenv("STAMP")) : 0;
	encoder = pt_alloc_encoder(&config);
	checkpoint(0);
	resume(step.address);
	for (; step.address; step = next) {
		next = read_step();
		fprintf(stderr, "%#lx\n", step.address);
		if (step.kind == 'c' || step.kind == 'C')
			returns[depth++] = step.back, compressible += compressible < 64;
		if (step.kind == '?' || step.kind == '!')
			outcome(step.kind == '!');
		else if (step.kind == 'r' && compressible && (compressible--, returns[--depth] == next.address))
			outcome(1);
		else if (step.kind == 'r' || step.kind == 'C' || step.kind == 'J')
			address(ppt_tip, next.address);
		else if (step.kind == 's' && has_gaps && next.address)
			enter_kernel(next.address);
		else if (step.kind == 's')
			address(ppt_tip_pgd, 0), next.address ? resume(next.address) : (void)0;

		/* These come only after a packet, as a loop without one has no way to place them. */
		if (step.kind == '-' || step.kind == 'c' || step.kind == 's')
			continue;
		switch (rand() % 2000) {
		case 0: checkpoint(next.address); break;
		case 1: PUT(mtc, .mtc = {1}); PUT(cyc, .cyc = {rand()}); PUT(pad); break;
		case 2: PUT(cyc, .cyc = {3}); break;
		case 3: case 4:
			while (next.kind == '-' && rand() % 4)
				fprintf(stderr, "%#lx\n", next.address), next = read_step();
			address(ppt_fup, next.address);
			has_gaps ? enter_kernel(next.address) : (address(ppt_tip_pgd, 0), resume(next.address));
			break;
		case 5:
			if (!has_gaps)
				break;
			flush();
			PUT(ovf);
			for (int lost = 0; lost < 50 && next.kind != 's'; lost++)
				next = read_step();
			last_address = compressible = 0;
			address(ppt_fup, next.address);
		}
	}
	pt_enc_get_offset(encoder, &size);
	return fwrite(buffer, size, 1, stdout) != 1;
}
