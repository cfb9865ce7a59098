/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the sampler and the probes of `top` share. tools/top/maps.py mirrors the structs.
 *
 * Every key holds an epoch. The reader starts a new epoch and then removes the keys of the old
 * one, so the maps stay small and no count is lost between reading a key and deleting it.
 */
#pragma once

#include "../family.h"

enum scope { SCOPE_HOST, SCOPE_FAMILY, SCOPE_CGROUP };
enum tally {
	TALLY_SAMPLE,
	TALLY_WALK,
	TALLY_BUCKET,
	TALLY_EVENT,
	/* Samples tell what the probes miss between their bursts. */
	TALLY_UNWATCHED_WALK, /* a sample in a walk, by syscall */
	TALLY_WATCHED_LOGGING, /* a sample in the writing of an event, by rule */
	TALLY_UNWATCHED_LOGGING,
};

#define COMPAT_FLAG 0x8000
#define OWN_NAME 0x6e656c7469647561 /* "auditlen", as the first 8 bytes of a task's name */

struct settings {
	u64 exit_list; /* if set, only calls whose third argument is this list are walks */
	u64 text_base; /* of the `parts` table */
	u32 epoch;
	u32 scope;
	u32 hide_own; /* leave out auditlens's own processes */
	u32 auditd_pid;
	u32 count_walks;
	u32 count_records;
	u32 count_events;
	u32 count_samples;
	u32 own_pid;
};

struct tally_key {
	u32 epoch;
	u16 kind;
	u16 syscall;
	u64 detail; /* a sample's parts, a rule's priority, or an inode bucket */
};

struct tally_value {
	u64 count;
	u64 timed;
	u64 sum_ns;
};

struct process_key {
	u32 epoch;
	u32 pid;
	u64 cgroup;
	char comm[16];
};

struct process_value {
	u64 samples;
	u64 records;
	u64 asleep_ns;
	u64 events;
	u64 events_with_records; /* those whose records were counted too */
	u64 watched_logging;
	u64 unwatched_logging;
};

/* Per CPU, and never reset. A probe's runs count whether or not they were wanted. */
struct meters {
	u64 walk_runs;
	u64 record_runs;
	u64 event_runs;
	u64 own_events;
	u64 sibling_samples; /* of other runs of auditlens, and their benchmarks */
	u64 samples;
	u64 sampler_ns;
	u64 rule_changes;
	u64 tallies_dropped;
	u64 processes_dropped;
	u64 symbols_dropped;
};

DEFINE_MAP(settings, MAP_ARRAY, struct settings, 1);
DEFINE_MAP(cgroup, MAP_CGROUP_ARRAY, u32, 1);
DEFINE_MAP(meters, MAP_PERCPU_ARRAY, struct meters, 1);
DEFINE_HASH(tallies, MAP_PERCPU_HASH, struct tally_key, struct tally_value, 4096);
DEFINE_HASH(processes, MAP_HASH, struct process_key, struct process_value, 8192);

static __always_inline int in_scope(struct settings *set, u32 pid)
{
	if (set->scope == SCOPE_FAMILY)
		return in_family(pid);
	return set->scope == SCOPE_HOST || bpf_current_task_under_cgroup(&cgroup, 0) == 1;
}

static __always_inline int is_own(struct settings *set)
{
	struct task_struct *task = this_task();
	u64 name = 0;

	bpf_core_read(&name, sizeof(name), &task->comm);
	return name == OWN_NAME && set->hide_own;
}

/* The number of the syscall under way, marked if it is a 32-bit one. */
static __always_inline u16 syscall_of(struct audit_context *context)
{
	u32 syscall = BPF_CORE_READ(context, major);

	if (syscall >= COMPAT_FLAG)
		syscall = COMPAT_FLAG - 1;
	if (!(BPF_CORE_READ(context, arch) & AUDIT_ARCH_64BIT))
		syscall |= COMPAT_FLAG;
	return syscall;
}

/* A key's value, made if need be. A full map is counted in `dropped`. */
static __always_inline void *find_or_add(void *map, void *key, u64 *dropped)
{
	void *value = bpf_map_lookup_elem(map, key);

	if (!value) {
		struct process_value zeros = {}; /* the largest of the values */

		bpf_map_update_elem(map, key, &zeros, 1 /* BPF_NOEXIST */);
		value = bpf_map_lookup_elem(map, key);
		if (!value)
			++*dropped;
	}
	return value;
}

static __always_inline struct tally_value *tally(struct settings *set, struct meters *meter,
						 enum tally kind, u16 syscall, u64 detail)
{
	struct tally_key key = { set->epoch, kind, syscall, detail };
	struct tally_value *value = find_or_add(&tallies, &key, &meter->tallies_dropped);

	if (value)
		value->count++;
	return value;
}

static __always_inline struct process_value *this_process(struct settings *set, struct meters *meter)
{
	struct process_key key = { set->epoch, bpf_get_current_pid_tgid() >> 32 };
	struct task_struct *task = this_task();

	key.cgroup = bpf_get_current_cgroup_id();
	BPF_CORE_READ_STR_INTO(&key.comm, task, group_leader, comm);
	return find_or_add(&processes, &key, &meter->processes_dropped);
}
