/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Count and time walks of the exit list, by syscall and by the rule that ended them.
 *
 * That pair decides which rules the walk evaluated, so no probe runs once per rule, and nothing
 * depends on the arguments of audit_filter_rules, which compilers change.
 */
#pragma once

#include "tally.h"

#define WALK_SLOTS 4096
#define NAMES 5
#define INODE_BUCKETS 32

struct walk {
	u64 start_ns; /* 0 unless this thread is on the exit list */
	u64 switches;
	u64 tid;
	u64 to_cache_line[5];
};

DEFINE_MAP(walks, MAP_ARRAY, struct walk, WALK_SLOTS);

static __always_inline int walk_begins(u64 list)
{
	u64 ids = bpf_get_current_pid_tgid();
	struct settings *set = lookup(&settings, 0);
	struct meters *meter = lookup(&meters, 0);
	struct walk *walk = lookup(&walks, (u32)ids % WALK_SLOTS);
	struct task_struct *task = this_task();

	if (!set || !meter || !walk)
		return 0;
	meter->walk_runs++;
	walk->start_ns = 0;
	if (!set->count_walks || (set->exit_list && list != set->exit_list) ||
	    is_own(set) || !in_scope(set, ids >> 32))
		return 0;
	walk->tid = (u32)ids;
	walk->switches = BPF_CORE_READ(task, nivcsw);
	walk->start_ns = bpf_ktime_get_ns();
	return 0;
}

/* The kernel goes on to search one bucket of file watches for each name that the call used. */
static __always_inline void count_buckets(struct settings *set, struct meters *meter,
					  struct audit_context *context, u16 syscall)
{
	struct list_head *node = (void *)context + OFFSET_OF(struct audit_context, names_list);
	int names = BPF_CORE_READ(context, name_count);

#pragma unroll
	for (int i = 0; i < NAMES; i++) {
		OPAQUE(names); /* or the compiler makes a real loop of this */
		if (i < names) {
			struct audit_names *name;

			node = BPF_CORE_READ(node, next);
			name = (void *)node - OFFSET_OF(struct audit_names, list);
			tally(set, meter, TALLY_BUCKET, syscall, BPF_CORE_READ(name, ino) % INODE_BUCKETS);
		}
	}
}

static __always_inline int walk_ends(void)
{
	u64 now = bpf_ktime_get_ns();
	u32 tid = bpf_get_current_pid_tgid();
	struct walk *walk = lookup(&walks, tid % WALK_SLOTS);
	struct settings *set = lookup(&settings, 0);
	struct meters *meter = lookup(&meters, 0);
	struct task_struct *task = this_task();
	struct audit_context *context;
	struct tally_value *value;
	u16 syscall;

	if (!walk || !set || !meter || !walk->start_ns || walk->tid != tid)
		return 0;
	context = BPF_CORE_READ(task, audit_context);
	syscall = syscall_of(context);
	value = tally(set, meter, TALLY_WALK, syscall, BPF_CORE_READ(context, prio));
	if (value && walk->switches == BPF_CORE_READ(task, nivcsw)) {
		value->timed++;
		value->sum_ns += now - walk->start_ns;
	}
	walk->start_ns = 0;
	count_buckets(set, meter, context, syscall);
	return 0;
}

PROBE(walk_entry, 2)
{
	return walk_begins(argument);
}

RETURN_PROBE(walk_exit)
{
	return walk_ends();
}

/* A function with two arguments has no third for fentry to read. */
SEC("fentry/plain")
int fentry_plain_entry(u64 *args)
{
	return walk_begins(0);
}

/* An fentry program serves one function, so calibration needs its own. */
SEC("fentry/idle")
int fentry_idle_entry(u64 *args)
{
	return walk_begins(0);
}

SEC("fexit/idle")
int fentry_idle_exit(u64 *args)
{
	return walk_ends();
}
