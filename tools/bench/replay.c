/*
 * Time the kernel's walk over lists laid out in user memory.
 *
 * Input: pairs of layouts, as whitespace-separated numbers. A pair is
 *
 *     ENTRIES COMPETING BYTES MASK PRIO FIELD_COUNT FIELDS
 *     COMPETING x POSITION
 *     and then, twice, ENTRIES x (POSITION COVERS)
 *
 * where an entry's POSITION is that of its list node, and the four offsets count from there. The
 * competing lines stand for the rest of a syscall, and are read once before each walk.
 * Output: JSON, with the ns per walk of each layout of each pair.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "clock.h"

/* Some CPUs predict a line's way from its virtual address, so try several and take the median. */
#define PLACEMENTS 9
#define PLACEMENT_STEP (37 << 16)
#define ROUNDS 24
#define STEPS_PER_ROUND 8192

struct shape {
	long entries, competing, bytes, mask, prio, field_count, fields;
};

struct entry {
	long position, covers;
};

#define AT(type, node, offset) (*(volatile type *)((node) + (offset)))

static char *build(char *memory, const struct shape *shape, const struct entry *list)
{
	for (long i = 0; i < shape->entries; i++) {
		char *node = memory + list[i].position;

		AT(uint32_t, node, shape->mask) = list[i].covers;
		*(char **)node = memory + list[(i + 1) % shape->entries].position;
	}
	return memory + list[0].position;
}

/* Each competing line points to the next, so that reading them takes no other memory. */
static char *chain(char *memory, const long *positions, long count)
{
	char *next = NULL;

	for (long i = 0; i < count; i++) {
		*(char **)(memory + positions[i]) = next;
		next = memory + positions[i];
	}
	return next;
}

/* The loads of the kernel's loop: the mask, more of a rule that covers the call, then the link. */
static __attribute__((noinline)) double time_walks(char *competing, char *node, struct shape shape)
{
	const long walks = STEPS_PER_ROUND / shape.entries + 2;
	const long mask = shape.mask, prio = shape.prio, count = shape.field_count, fields = shape.fields;
	double best = 1e18;

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t start = now_ns();
		double ns;

		for (long walk = 0; walk < walks; walk++) {
			for (char *line = competing; line;)
				line = (char *)AT(uintptr_t, line, 0);
			for (long step = shape.entries; step; step--) {
				if (AT(uint32_t, node, mask)) {
					(void)AT(uint64_t, node, prio);
					(void)AT(uint32_t, node, count);
					(void)AT(uint64_t, node, fields);
				}
				node = (char *)AT(uintptr_t, node, 0);
			}
		}
		ns = (double)(now_ns() - start) / walks;
		if (ns < best)
			best = ns;
	}
	return best;
}

static int ascending(const void *left, const void *right)
{
	return (*(double *)left > *(double *)right) - (*(double *)left < *(double *)right);
}

static int time_pair(const struct shape *shape)
{
	const size_t size = shape->bytes + PLACEMENTS * (size_t)PLACEMENT_STEP;
	struct entry *lists = calloc(2 * shape->entries, sizeof(*lists));
	long *competing = calloc(shape->competing + 1, sizeof(*competing));
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	double ns[2][PLACEMENTS];

	if (!lists || !competing || memory == MAP_FAILED)
		return -1;
	for (long i = 0; i < shape->competing; i++)
		if (scanf("%ld", &competing[i]) != 1)
			return -1;
	for (long i = 0; i < 2 * shape->entries; i++)
		if (scanf("%ld %ld", &lists[i].position, &lists[i].covers) != 2)
			return -1;
	for (int place = 0; place < PLACEMENTS; place++) {
		for (int turn = 0; turn < 2; turn++) {
			int which = (turn + place) % 2; /* neither layout always goes first */
			char *base = memory + place * (size_t)PLACEMENT_STEP;
			char *first = build(base, shape, lists + which * shape->entries);

			ns[which][place] = time_walks(chain(base, competing, shape->competing), first, *shape);
		}
	}
	for (int which = 0; which < 2; which++)
		qsort(ns[which], PLACEMENTS, sizeof(double), ascending);
	printf("[%.2f, %.2f]", ns[0][PLACEMENTS / 2], ns[1][PLACEMENTS / 2]);
	free(lists);
	free(competing);
	return munmap(memory, size);
}

int main(void)
{
	const char *separator = "";
	struct shape s;

	printf("{\"ns\": [");
	while (scanf("%ld %ld %ld %ld %ld %ld %ld", &s.entries, &s.competing, &s.bytes, &s.mask, &s.prio,
		     &s.field_count, &s.fields) == 7) {
		printf("%s", separator);
		separator = ", ";
		if (s.entries < 1 || time_pair(&s)) {
			fputs("replay: bad input, or out of memory\n", stderr);
			return 2;
		}
	}
	puts("]}");
	return 0;
}
