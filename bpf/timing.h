/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Pairing the entry and exit of a walk, and adding its time to per-CPU rows.
 * tools/probes/latency.py mirrors the constants and structs.
 *
 * A start time lives in a slot chosen by thread id, so it follows a task that moves to another
 * CPU, at the price of an array index rather than a hash insertion.
 */
#pragma once

#define SLOTS 16384
#define BUCKETS 208
#define LONGEST_NS ((1 << 18) - 1) /* the last bucket also takes all that is longer */

/* Rows below ROW_OTHER are native syscall numbers. */
enum { ROW_OTHER = 509, ROW_COMPAT, ROW_CALIBRATION, ROWS, ROW_IGNORED };

struct config {
	u64 exit_list; /* if set, time only calls whose third argument is this list */
	u32 running;
	u32 family_only;
};

struct slot {
	u64 start_ns; /* 0 when no walk is under way */
	u32 tid;
	u32 row;
	u32 switches;
	u32 to_cache_line[11];
};

struct row {
	u64 samples;
	u64 preempted; /* counted in samples, left out of the times */
	u64 sum_ns;
	u64 max_ns;
	u32 buckets[BUCKETS];
};

struct losses {
	u64 no_start;
	u64 no_end;
};

static __always_inline u32 syscall_row(u32 number, u32 arch)
{
	if (!(arch & AUDIT_ARCH_64BIT))
		return ROW_COMPAT;
	return number < ROW_OTHER ? number : ROW_OTHER;
}

/* 4 ns wide up to 128 ns, then 16 buckets for each doubling. */
static __always_inline u64 bucket_of(u64 ns)
{
	u64 base = 0;

	ns >>= 2;
#pragma unroll
	for (int shift = 8; shift; shift /= 2) {
		if (ns >= 16 << shift) {
			ns >>= shift;
			base += 16 * shift;
		}
	}
	return base + ns;
}

static __always_inline void add_sample(struct row *row, u64 ns, int preempted)
{
	u64 bucket;

	row->samples++;
	if (preempted) {
		row->preempted++;
		return;
	}
	row->sum_ns += ns;
	if (ns > row->max_ns)
		row->max_ns = ns;
	bucket = bucket_of(ns < LONGEST_NS ? ns : LONGEST_NS);
	asm volatile("" : "+r"(bucket)); /* keep the bound where the verifier can see it */
	if (bucket < BUCKETS)
		row->buckets[bucket]++;
}
