/*
 * A QEMU plugin that models one CPU's L1d: physically tagged, evicting the least recently used.
 *
 *     -plugin cache_model.so,sets=64,ways=8,line=64,out=FILE
 *
 * It is fed by every access of that CPU, the kernel's included, between the marks of marks.h. For
 * each window it appends a line of JSON to FILE, with the calls, the loads, the loads that missed
 * in each set, and the lines in use: each one's virtual address, and how many calls touched it.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../bench/marks.h"

/* Debian ships no header for plugins. These parts of the interface are the same from 7.2 to 10. */
struct block;
struct instruction;
struct place;
typedef void access_callback(unsigned int cpu, uint32_t access, uint64_t address, void *data);
enum { NEEDS_NO_REGISTERS = 0, LOADS_AND_STORES = 3 };

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*)(uint64_t, struct block *));
size_t qemu_plugin_tb_n_insns(const struct block *);
struct instruction *qemu_plugin_tb_get_insn(const struct block *, size_t index);
void qemu_plugin_register_vcpu_mem_cb(struct instruction *, access_callback *, int, int, void *);
bool qemu_plugin_mem_is_store(uint32_t access);
struct place *qemu_plugin_get_hwaddr(uint32_t access, uint64_t address);
bool qemu_plugin_hwaddr_is_io(const struct place *);
uint64_t qemu_plugin_hwaddr_phys_addr(const struct place *);

int qemu_plugin_version = 1;

/* QEMU 9.0 brought scoreboards and version 2, and refuses version 1. Older ones refuse 2. */
static __attribute__((constructor)) void choose_version(void)
{
	if (dlsym(RTLD_DEFAULT, "qemu_plugin_scoreboard_new"))
		qemu_plugin_version = 2;
}

#define NO_LINE UINT64_MAX
#define TRACKED_LINES 16384 /* a window with a few interrupts in it touches some hundreds */
#define RARE 20 /* a line that fewer than one call in so many touches is not listed */

struct use {
	uint64_t line, address, calls, latest_call;
};

static unsigned long sets = 64, ways = 8, line_bytes = 64;
static uint64_t *tags; /* for each set, its lines, the most recently used first */
static uint64_t *misses; /* for each set */
static uint64_t calls, loads;
static struct use uses[TRACKED_LINES];
static bool modelling;
static unsigned int modelled_cpu;
static FILE *out;

static void note_use(uint64_t line, uint64_t address)
{
	for (uint64_t step = 0; step < TRACKED_LINES; step++) {
		struct use *use = &uses[(line + step) % TRACKED_LINES];

		if (use->calls && use->line != line)
			continue;
		if (use->latest_call != calls)
			*use = (struct use){ line, address, use->calls + 1, calls };
		return;
	}
}

/* Move the line to the front of its set. Returns whether it was there already. */
static bool touch(uint64_t line)
{
	uint64_t *set = &tags[line % sets * ways];
	unsigned long way = 0;
	bool hit;

	while (way < ways - 1 && set[way] != line)
		way++;
	hit = set[way] == line;
	memmove(set + 1, set, way * sizeof(*set));
	set[0] = line;
	return hit;
}

static void write_window(void)
{
	const char *separator = "";

	fprintf(out, "{\"calls\": %" PRIu64 ", \"loads\": %" PRIu64 ", \"misses\": [", calls, loads);
	for (unsigned long set = 0; set < sets; set++)
		fprintf(out, "%s%" PRIu64, set ? ", " : "", misses[set]);
	fputs("], \"lines\": [", out);
	for (struct use *use = uses; use < uses + TRACKED_LINES; use++) {
		if (use->calls && use->calls * RARE >= calls) {
			fprintf(out, "%s[%" PRIu64 ", %" PRIu64 "]", separator, use->address, use->calls);
			separator = ", ";
		}
	}
	fputs("]}\n", out);
	fflush(out);
}

static void on_mark(unsigned int cpu, uint64_t mark)
{
	if (mark == MARK_WARM_UP) {
		for (unsigned long index = 0; index < sets * ways; index++)
			tags[index] = NO_LINE;
		modelled_cpu = cpu;
		modelling = true;
	} else if (mark == MARK_START) {
		calls = loads = 0;
		memset(misses, 0, sets * sizeof(*misses));
		memset(uses, 0, sizeof(uses));
	} else if (mark == MARK_CALL) {
		calls++;
	} else if (mark == MARK_STOP && modelling) {
		modelling = false;
		write_window();
	}
}

static void on_access(unsigned int cpu, uint32_t access, uint64_t address, void *unused)
{
	struct place *place;
	uint64_t line;
	bool hit;

	if (address - MARK_PAGE <= MARK_STOP) {
		on_mark(cpu, address - MARK_PAGE);
		return;
	}
	if (!modelling || cpu != modelled_cpu)
		return;
	place = qemu_plugin_get_hwaddr(access, address);
	if (!place || qemu_plugin_hwaddr_is_io(place))
		return;
	line = qemu_plugin_hwaddr_phys_addr(place) / line_bytes;
	note_use(line, address);
	hit = touch(line);
	if (!qemu_plugin_mem_is_store(access)) { /* perf's L1-dcache-load-misses counts only loads */
		loads++;
		misses[line % sets] += !hit;
	}
}

static void on_translation(uint64_t plugin, struct block *block)
{
	for (size_t index = 0; index < qemu_plugin_tb_n_insns(block); index++)
		qemu_plugin_register_vcpu_mem_cb(qemu_plugin_tb_get_insn(block, index), on_access,
						 NEEDS_NO_REGISTERS, LOADS_AND_STORES, NULL);
}

int qemu_plugin_install(uint64_t plugin, const void *about_qemu, int argc, char **argv)
{
	for (int index = 0; index < argc; index++) {
		sscanf(argv[index], "sets=%lu", &sets);
		sscanf(argv[index], "ways=%lu", &ways);
		sscanf(argv[index], "line=%lu", &line_bytes);
		if (!strncmp(argv[index], "out=", 4))
			out = fopen(argv[index] + 4, "w");
	}
	tags = calloc(sets * ways, sizeof(*tags));
	misses = calloc(sets, sizeof(*misses));
	if (!out || !tags || !misses || !sets || !ways || !line_bytes)
		return -1;
	qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
	return 0;
}
