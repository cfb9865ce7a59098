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
#define CPU_GROUPS 64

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
	u64 switches;
	u64 to_cache_line[5];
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

static __always_inline u64 syscall_row(u64 number, u64 arch)
{
	if (!(arch & AUDIT_ARCH_64BIT))
		return ROW_COMPAT;
	return number < ROW_OTHER ? number : ROW_OTHER;
}

/* 4 ns wide up to 128 ns, then 16 buckets for each doubling. The last takes all that is longer. */
static __always_inline u64 bucket_of(u64 ns)
{
	u64 base = 0;

	ns >>= 2;
	if (ns >= 1 << 16)
		return BUCKETS - 1;
#pragma unroll
	for (int shift = 8; shift; shift /= 2) {
		OPAQUE(ns);
		if (ns >= 16 << shift) {
			ns >>= shift;
			base += 16 * shift;
			OPAQUE(base);
		}
	}
	return base + ns;
}

#define ADD(shared, place, amount) \
	((shared) ? (void)__sync_fetch_and_add(&(place), amount) : (void)((place) += (amount)))

/* `shared` is a constant, which says whether other CPUs write to this row. */
static __always_inline void add_sample(struct row *row, struct slot *slot, u64 now, int preempted,
				       int shared)
{
	volatile u64 *scratch = &slot->start_ns;
	u64 ns = now - slot->start_ns, bucket;

	ADD(shared, row->samples, 1);
	if (preempted) {
		ADD(shared, row->preempted, 1);
		return;
	}
	ADD(shared, row->sum_ns, ns);
	if (ns > row->max_ns)
		row->max_ns = ns;
	/* Verifiers up to 6.1 derive impossible bounds for the bucket. Through memory, it has none. */
	*scratch = bucket_of(ns);
	bucket = *scratch;
	if (bucket < BUCKETS)
		ADD(shared, row->buckets[bucket], 1);
}
