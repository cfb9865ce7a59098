/*
 * How fast this CPU formats text, which is most of what logging an event consists of.
 * `rules impact` turns modelled instructions into time with it. It prints the best of a few rounds.
 */
#include <stdio.h>

#include "clock.h"

#define LINES 400
#define ROUNDS 5

int main(void)
{
	unsigned long long best = -1;
	char line[256];

	for (int round = 0; round < ROUNDS; round++) {
		unsigned long long start = now_ns(), taken;

		for (int n = 0; n < LINES; n++)
			snprintf(
				line, sizeof(line),
				"arch=%x syscall=%d exit=%d a0=%llx a1=%llx pid=%d auid=%u comm=%s",
				0xc000003e, n, -n, 0x7ffff7ff9080ULL * n, 0x5555555765c8ULL + n,
				4000 + n, -1U, "job");
		taken = now_ns() - start;
		best = taken < best ? taken : best;
	}
	printf("{\"ns\": %llu, \"lines\": %d}\n", best, LINES);
	return 0;
}
