/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * On each tick of a timer, find which parts of audit are on the stack.
 *
 * Audit's code is contiguous in the kernel, so a table with a byte for every 4 bytes of it names
 * the part that an address belongs to. A callee, such as the allocator, counts through its caller.
 */
#pragma once

#include "tally.h"

#define FRAMES 40
#define TEXT_BYTES (1 << 18)

/* The bits of analysis/profile/parts.py. Of several on one stack, the lowest counts. */
enum {
	PART_DAEMON = 1 << 0,
	PART_FORMATTING = 1 << 1,
	PART_IO_URING = 1 << 2,
	PART_EVALUATION = 1 << 3,
	PART_PATHS = 1 << 4,
	PART_WALK = 1 << 5,
	SAMPLE_USER = 1 << 8,
	SAMPLE_OUT_OF_SCOPE = 1 << 9,
};
#define NOT_THE_EXIT_WALK (PART_DAEMON | PART_FORMATTING | PART_IO_URING | PART_PATHS)

struct parts {
	u8 at[TEXT_BYTES / 4];
};

DEFINE_MAP(parts, MAP_ARRAY, struct parts, 1);
DEFINE_HASH(symbols, MAP_HASH, u64, u64, 16384); /* samples outside audit, by address */

static __always_inline u64 parts_on_stack(struct settings *set, u64 *frames)
{
	struct parts *table = lookup(&parts, 0);
	u64 found = 0, base = set->text_base;

	if (!table)
		return 0;
#pragma unroll
	for (int i = 0; i < FRAMES; i++) {
		/* Branches would multiply the verifier's paths, so an address outside reads at[0]. */
		u64 offset = frames[i] - base - (i > 0), outside = offset / TEXT_BYTES;

		OPAQUE(outside);
		outside = (outside - 1) >> 63;
		OPAQUE(outside);
		offset *= outside;
		OPAQUE(offset);
		found |= table->at[offset / 4 % sizeof(table->at)];
	}
	return found;
}

/* The task's context says which syscall is walking the list, or which rule has matched. */
static __always_inline void note_cause(struct settings *set, struct meters *meter,
				       struct process_value *process, u64 found)
{
	struct task_struct *task = this_task();
	struct audit_context *context = BPF_CORE_READ(task, audit_context);

	if ((found & (PART_DAEMON | PART_FORMATTING)) == PART_FORMATTING) {
		u64 prio = BPF_CORE_READ(context, prio);

		if (set->count_events) {
			tally(set, meter, TALLY_WATCHED_LOGGING, 0, prio);
			__sync_fetch_and_add(&process->watched_logging, 1);
		} else {
			tally(set, meter, TALLY_UNWATCHED_LOGGING, 0, prio);
			__sync_fetch_and_add(&process->unwatched_logging, 1);
		}
	} else if (found & PART_WALK && !(found & NOT_THE_EXIT_WALK) && !set->count_walks) {
		tally(set, meter, TALLY_UNWATCHED_WALK, syscall_of(context), 0);
	}
}

SEC("perf_event")
int sample(void *ctx)
{
	u64 start = bpf_ktime_get_ns(), frames[FRAMES] = {}, found = SAMPLE_USER;
	u32 pid = bpf_get_current_pid_tgid() >> 32;
	struct settings *set = lookup(&settings, 0);
	struct meters *meter = lookup(&meters, 0);

	if (!set || !meter || !set->count_samples)
		return 0;
	meter->samples++;
	if (!pid || pid == set->own_pid)
		return 0;
	if (is_own(set)) {
		meter->sibling_samples++;
		return 0;
	}
	if (bpf_get_stack(ctx, frames, sizeof(frames), 0) > 0)
		found = parts_on_stack(set, frames);
	if (pid == set->auditd_pid)
		found = PART_DAEMON;
	if (!in_scope(set, pid)) {
		found |= SAMPLE_OUT_OF_SCOPE;
	} else if (!found) {
		u64 address = frames[0] & ~15ULL;
		u64 *count = find_or_add(&symbols, &address, &meter->symbols_dropped);

		if (count)
			__sync_fetch_and_add(count, 1);
	} else if (found != SAMPLE_USER) {
		struct process_value *process = this_process(set, meter);

		if (process) {
			__sync_fetch_and_add(&process->samples, 1);
			note_cause(set, meter, process, found);
		}
	}
	tally(set, meter, TALLY_SAMPLE, 0, found);
	meter->sampler_ns += bpf_ktime_get_ns() - start;
	return 0;
}
