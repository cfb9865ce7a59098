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
	u32 action;
	u32 field_count;
	u32 mask[AUDIT_MASK_WORDS];
	char key[KEY_BYTES];
};

struct process {
	u64 context;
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
		out->context = (u64)BPF_CORE_READ(task, audit_context);
		out->pid = BPF_CORE_READ(task, tgid);
		out->is_user = BPF_CORE_READ(task, mm) != 0;
		io->count = i + 1;
	}
	return 0;
}
