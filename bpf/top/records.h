/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Who produces audit records, under which rule, and how long they sleep on the backlog.
 *
 * A record's wait is the time from its start to its end, if the task slept in between. Return
 * probes would not do: the kernel keeps only a few per function, and sleepers would use them up.
 */
#pragma once

#include "tally.h"

#define RECORD_SLOTS 4096

struct record {
	u64 start_ns;
	u64 sleeps;
	u64 tid;
};

DEFINE_MAP(records, MAP_ARRAY, struct record, RECORD_SLOTS);

static __always_inline int record_wanted(struct settings *set, struct meters *meter)
{
	meter->record_runs++;
	return set->count_records && !is_own(set) && in_scope(set, bpf_get_current_pid_tgid() >> 32);
}

/*
 * audit_log_exit: the context's priority now names the rule that won, of any list. Writing the event
 * costs the kernel some fifty times what this probe does, so it can usually stay attached.
 */
PROBE(event, NO_ARGUMENT)
{
	struct settings *set = lookup(&settings, 0);
	struct meters *meter = lookup(&meters, 0);
	struct task_struct *task = this_task();
	struct process_value *process;

	if (!set || !meter)
		return 0;
	meter->event_runs++;
	if (is_own(set)) {
		meter->own_events++;
		return 0;
	}
	if (!set->count_events || !in_scope(set, bpf_get_current_pid_tgid() >> 32))
		return 0;
	tally(set, meter, TALLY_EVENT, 0, BPF_CORE_READ(task, audit_context, prio));
	process = this_process(set, meter);
	if (!process)
		return 0;
	__sync_fetch_and_add(&process->events, 1);
	if (set->count_records)
		__sync_fetch_and_add(&process->events_with_records, 1);
	return 0;
}

/* audit_log_start */
PROBE(record_start, NO_ARGUMENT)
{
	u32 tid = bpf_get_current_pid_tgid();
	struct record *record = lookup(&records, tid % RECORD_SLOTS);
	struct settings *set = lookup(&settings, 0);
	struct meters *meter = lookup(&meters, 0);
	struct task_struct *task = this_task();

	if (record && set && meter && record_wanted(set, meter))
		*record = (struct record){ bpf_ktime_get_ns(), BPF_CORE_READ(task, nvcsw), tid };
	return 0;
}

/* audit_log_end, whose argument is null for a record that was excluded or lost. */
PROBE(record_end, 0)
{
	u32 tid = bpf_get_current_pid_tgid();
	struct record *record = lookup(&records, tid % RECORD_SLOTS);
	struct settings *set = lookup(&settings, 0);
	struct meters *meter = lookup(&meters, 0);
	struct task_struct *task = this_task();
	struct process_value *process;

	if (!record || !set || !meter || !record_wanted(set, meter))
		return 0;
	process = this_process(set, meter);
	if (!process)
		return 0;
	if (argument)
		__sync_fetch_and_add(&process->records, 1);
	if (record->tid == tid && record->sleeps != BPF_CORE_READ(task, nvcsw))
		__sync_fetch_and_add(&process->asleep_ns, bpf_ktime_get_ns() - record->start_ns);
	record->tid = 0;
	return 0;
}

/* audit_rule_change */
PROBE(rule_change, NO_ARGUMENT)
{
	struct meters *meter = lookup(&meters, 0);

	if (meter)
		meter->rule_changes++;
	return 0;
}
