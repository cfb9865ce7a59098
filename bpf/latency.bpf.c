// SPDX-License-Identifier: GPL-2.0-only
/*
 * Time each walk of the exit list.
 *
 * The clock is read last on entry and first on exit. What remains of the probes between the two
 * readings is measured by the calibrate_* programs, on a kernel function that does nothing.
 */
#include "kernel.h"
#include "family.h"
#include "timing.h"

DEFINE_MAP(config, MAP_ARRAY, struct config, 1);
DEFINE_MAP(slots, MAP_ARRAY, struct slot, SLOTS);
DEFINE_MAP(rows, MAP_PERCPU_ARRAY, struct row, ROWS);
#ifndef WITH_BCC
/*
 * `rows` takes half a megabyte for each CPU. On a host with many, the loader shrinks it to nothing
 * and makes room here instead, for several groups of CPUs that each share a set of rows.
 */
DEFINE_MAP(shared_rows, MAP_ARRAY, struct row, 1);
#endif
DEFINE_MAP(losses, MAP_ARRAY, struct losses, 1);

static __always_inline struct config *config_for(u32 tgid)
{
	struct config *settings = lookup(&config, 0);

	if (!settings || !settings->running || (settings->family_only && !in_family(tgid)))
		return 0;
	return settings;
}

static __always_inline int begin(u32 tid, u64 switches, u32 row)
{
	struct slot *slot = lookup(&slots, tid % SLOTS);

	if (!slot)
		return 0;
	if (slot->start_ns && slot->row != ROW_IGNORED) {
		struct losses *lost = lookup(&losses, 0);

		if (lost)
			__sync_fetch_and_add(&lost->no_end, 1);
	}
	slot->tid = tid;
	slot->row = row;
	slot->switches = switches;
	slot->start_ns = bpf_ktime_get_ns();
	return 0;
}

static __always_inline int end(u64 now, u32 tid, u64 switches)
{
	struct slot *slot = lookup(&slots, tid % SLOTS);
	struct row *row;

	if (!slot)
		return 0;
	if (!slot->start_ns || slot->tid != tid) {
		struct losses *lost = lookup(&losses, 0);

		if (lost && config_for(bpf_get_current_pid_tgid() >> 32))
			__sync_fetch_and_add(&lost->no_start, 1);
		return 0;
	}
	row = lookup(&rows, slot->row);
	if (row)
		add_sample(row, slot, now, switches != slot->switches, 0);
#ifndef WITH_BCC
	else if (slot->row < ROWS) {
		row = lookup(&shared_rows, bpf_get_smp_processor_id() % CPU_GROUPS * ROWS + slot->row);
		if (row)
			add_sample(row, slot, now, switches != slot->switches, 1);
	}
#endif
	slot->start_ns = 0;
	return 0;
}

#ifndef WITH_BCC
/* fentry and fexit: the arguments are typed pointers, read without a helper call. */

static __always_inline int begin_typed(u64 *args, int has_list)
{
	struct task_struct *task = (struct task_struct *)args[0];
	struct audit_context *context = (struct audit_context *)args[1];
	struct config *settings = config_for(task->tgid);

	if (!settings)
		return 0;
	if (has_list && args[2] != settings->exit_list)
		return begin(task->pid, 0, ROW_IGNORED);
	return begin(task->pid, task->nivcsw, syscall_row(context->major, context->arch));
}

SEC("fentry/audit_filter_syscall")
int fentry_syscall(u64 *args)
{
	return begin_typed(args, 0);
}

SEC("fentry/__audit_filter_op")
int fentry_op(u64 *args)
{
	return begin_typed(args, 1);
}

SEC("fexit/audit_filter_syscall")
int fexit_walk(u64 *args)
{
	u64 now = bpf_ktime_get_ns();
	struct task_struct *task = (struct task_struct *)args[0];

	return end(now, task->pid, task->nivcsw);
}
#endif

/* kprobes: a compiler's clone may have other arguments, so start from the current task. */

static __always_inline int begin_current(u32 row)
{
	struct task_struct *task = this_task();

	return begin(bpf_get_current_pid_tgid(), BPF_CORE_READ(task, nivcsw), row);
}

static __always_inline int end_current(void)
{
	u64 now = bpf_ktime_get_ns();
	struct task_struct *task = this_task();

	return end(now, bpf_get_current_pid_tgid(), BPF_CORE_READ(task, nivcsw));
}

static __always_inline int begin_walk(u64 list)
{
	struct config *settings = config_for(bpf_get_current_pid_tgid() >> 32);
	struct task_struct *task = this_task();
	struct audit_context *context;

	if (!settings)
		return 0;
	if (settings->exit_list && list != settings->exit_list)
		return begin_current(ROW_IGNORED);
	context = BPF_CORE_READ(task, audit_context);
	return begin_current(syscall_row(READ_CONTEXT(context, major), READ_CONTEXT(context, arch)));
}

SEC("kprobe/walk")
int kprobe_walk(void *regs)
{
	return begin_walk(KPROBE_ARG(regs, 2));
}

SEC("kretprobe/walk")
int kretprobe_walk(void *regs)
{
	return end_current();
}

/* For the exit hook, whose arguments name no task. */

SEC("fentry/hook")
int fentry_hook(u64 *args)
{
	return begin_walk(0);
}

SEC("fexit/hook")
int fexit_hook(u64 *args)
{
	return end_current();
}

SEC("kprobe/calibrate")
int calibrate_kprobe(void *regs)
{
	return begin_current(ROW_CALIBRATION);
}

SEC("fentry/calibrate")
int calibrate_fentry(u64 *args)
{
	return begin_current(ROW_CALIBRATION);
}

SEC("fexit/calibrate")
int calibrate_fexit(u64 *args)
{
	return end_current();
}
