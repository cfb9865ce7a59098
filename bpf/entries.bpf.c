// SPDX-License-Identifier: GPL-2.0-only
/*
 * One-shot readers of kernel lists, run on demand. A kernel that cannot do that has them attached
 * to a rare tracepoint, which the loader then fires.
 *
 * Each run copies up to CHUNK nodes from `cursor` on, and leaves `cursor` for the next run.
 * No lock is held, so the loader checks afterwards that the list did not change.
 * tools/probes/lists.py and checked.py mirror the structs.
 */
#include "kernel.h"

#define CHUNK 16
#define KEY_BYTES 264 /* a key has at most 256 */

struct entry {
	u64 address;
	u64 prio;
	u64 fields;
	u32 action;
	u32 field_count;
	u32 mask[AUDIT_MASK_WORDS];
	char key[KEY_BYTES];
};

struct process {
	u64 task;
	u64 context;
	u64 system_ns;
	u64 id_lines[3]; /* what is read to find a task's process id, as audit does on every call */
	u32 pid;
	u32 is_user;
};

struct exchange {
	u64 caller; /* a thread's id */
	u64 head;
	u64 cursor;
	u32 link_offset; /* where the list's node lies in an audit_entry */
	u32 count;
	struct entry entries[CHUNK];
	struct process processes[CHUNK];
};

struct kernel_offsets {
	u64 context;
	u64 task_node;
	u32 context_size;
	u32 context_major;
	u32 entry_size;
	u32 list;
	u32 rule;
	u32 mask;
	u32 field_count;
	u32 fields;
	u32 rule_list;
	u32 prio;
	/* Members that every syscall touches. One that this kernel lacks is given as 0. */
	u32 busy_in_task[7];
	u32 busy_in_context[6];
};

DEFINE_MAP(exchange, MAP_ARRAY, struct exchange, 1);
DEFINE_MAP(offsets, MAP_ARRAY, struct kernel_offsets, 1);

static __always_inline struct exchange *request(void)
{
	struct exchange *io = lookup(&exchange, 0);

	return io && io->caller == (u32)bpf_get_current_pid_tgid() ? io : 0;
}

/* Step to the next node. Returns 0 at the end of the list, or where memory cannot be read. */
static __always_inline u64 advance(struct exchange *io)
{
	struct list_head *node = (struct list_head *)io->cursor;

	io->cursor = (u64)BPF_CORE_READ(node, next);
	return io->cursor == io->head ? 0 : io->cursor;
}

static __always_inline void note_busy_members(struct kernel_offsets *out)
{
	out->busy_in_task[0] = OFFSET_OF(struct task_struct, audit_context);
	out->busy_in_task[1] = OFFSET_OF(struct task_struct, cred);
	out->busy_in_task[2] = OFFSET_OF(struct task_struct, signal);
#ifndef WITH_BCC /* it cannot ask whether a member exists, and no header has audit_context */
	out->busy_in_task[3] = OFFSET_IF_ANY(struct task_struct, thread_pid);
	out->busy_in_task[4] = OFFSET_IF_ANY(struct task_struct, rcu_read_lock_nesting);
	out->busy_in_task[5] = OFFSET_IF_ANY(struct task_struct, rcu_read_unlock_special);
	out->busy_in_task[6] = OFFSET_IF_ANY(struct task_struct, kstack_offset);
	out->busy_in_context[0] = OFFSET_OF(struct audit_context, prio);
	out->busy_in_context[1] = OFFSET_OF(struct audit_context, name_count);
	out->busy_in_context[2] = OFFSET_OF(struct audit_context, arch);
	out->busy_in_context[3] = OFFSET_IF_ANY(struct audit_context, aux);
	out->busy_in_context[4] = OFFSET_IF_ANY(struct audit_context, killed_trees);
	out->busy_in_context[5] = OFFSET_IF_ANY(struct audit_context, fds);
#endif
}

SEC("raw_tp/task_rename")
int read_offsets(void *ctx)
{
	struct kernel_offsets *out = lookup(&offsets, 0);
	struct task_struct *task = this_task();

	if (!out || !request())
		return 0;
	out->context = (u64)BPF_CORE_READ(task, audit_context);
	out->task_node = (u64)BPF_CORE_READ(task, group_leader) + OFFSET_OF(struct task_struct, tasks);
	out->context_size = CONTEXT_SIZE;
	out->context_major = CONTEXT_OFFSET(major);
	out->entry_size = bpf_core_type_size(struct audit_entry);
	out->list = OFFSET_OF(struct audit_entry, list);
	out->rule = OFFSET_OF(struct audit_entry, rule);
	out->mask = OFFSET_OF(struct audit_entry, rule.mask);
	out->field_count = OFFSET_OF(struct audit_entry, rule.field_count);
	out->fields = OFFSET_OF(struct audit_entry, rule.fields);
	out->rule_list = OFFSET_OF(struct audit_entry, rule.list);
	out->prio = OFFSET_OF(struct audit_entry, rule.prio);
	note_busy_members(out);
	return 0;
}

SEC("raw_tp/task_rename")
int read_entries(void *ctx)
{
	struct exchange *io = request();

	if (!io)
		return 0;
#pragma unroll
	for (int i = 0; i < CHUNK; i++) {
		struct entry *out = &io->entries[i];
		struct audit_entry *entry;
		u64 node = advance(io);

		if (!node)
			break;
		entry = (struct audit_entry *)(node - io->link_offset);
		out->address = (u64)entry;
		out->prio = BPF_CORE_READ(entry, rule.prio);
		out->fields = (u64)BPF_CORE_READ(entry, rule.fields);
		out->action = BPF_CORE_READ(entry, rule.action);
		out->field_count = BPF_CORE_READ(entry, rule.field_count);
		bpf_core_read(out->mask, sizeof(out->mask), &entry->rule.mask);
		bpf_probe_read_kernel_str(out->key, KEY_BYTES, BPF_CORE_READ(entry, rule.filterkey));
		io->count = i + 1;
	}
	return 0;
}

SEC("raw_tp/task_rename")
int read_processes(void *ctx)
{
	struct exchange *io = request();

	if (!io)
		return 0;
#pragma unroll
	for (int i = 0; i < CHUNK; i++) {
		struct process *out = &io->processes[i];
		struct task_struct *task;
		u64 node = advance(io);

		if (!node)
			break;
		task = (struct task_struct *)(node - OFFSET_OF(struct task_struct, tasks));
		out->task = (u64)task;
		out->context = (u64)BPF_CORE_READ(task, audit_context);
		out->system_ns = BPF_CORE_READ(task, stime);
#ifndef WITH_BCC
		if (bpf_core_field_exists(task->thread_pid)) { /* from Linux 4.19 */
			out->id_lines[0] = (u64)BPF_CORE_READ(task, signal) + OFFSET_OF(struct signal_struct, pids[1]);
			out->id_lines[1] = (u64)BPF_CORE_READ(task, thread_pid);
			out->id_lines[2] = out->id_lines[1] + OFFSET_OF(struct pid, numbers);
		}
#endif
		out->pid = BPF_CORE_READ(task, tgid);
		out->is_user = BPF_CORE_READ(task, mm) != 0;
		io->count = i + 1;
	}
	return 0;
}
