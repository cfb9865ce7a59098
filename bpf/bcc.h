/* SPDX-License-Identifier: GPL-2.0-only */
/* What core.h gives the programs, made from the kernel's headers for BCC. */
#pragma once

#include <linux/audit.h>
#include <linux/sched.h>

/* No header has this. The loader trusts it only if what it reads agrees with netlink. */
struct audit_entry {
	struct list_head list;
	struct rcu_head rcu;
	struct audit_krule rule;
};

/* Nor audit_context. The loader finds these two members in its own, by their values. */
struct context_offsets {
	u32 major;
	u32 arch;
};

/* BCC rewrites map calls only in its main file, so here a map is a function that bcc.c defines. */
#define DEFINE_MAP(name, kind, value_type, entries) static __always_inline void *name(u32 key)
#define lookup(map, key) (map)(key)

#undef SEC
#define SEC(name) static __always_inline

#define bpf_core_read bpf_probe_read_kernel
#define bpf_core_type_size sizeof
#define OFFSET_OF offsetof
#define BPF_CORE_READ(pointer, member) ({                                  \
	typeof((pointer)->member) copy;                                    \
	bpf_probe_read_kernel(&copy, sizeof(copy), &(pointer)->member);    \
	copy;                                                              \
})

DEFINE_MAP(context_offsets, MAP_ARRAY, struct context_offsets, 1);

#define CONTEXT_SIZE 0 /* unknown */
#define CONTEXT_OFFSET(member) ({                                          \
	struct context_offsets *found = lookup(&context_offsets, 0);       \
	found ? found->member : 0;                                         \
})
#define READ_CONTEXT(context, member) ({                                   \
	void *place = (void *)(context) + CONTEXT_OFFSET(member);          \
	u32 copy;                                                          \
	bpf_probe_read_kernel(&copy, sizeof(copy), place);                 \
	copy;                                                              \
})

struct context_copy {
	u32 caller; /* a thread's id */
	u32 words[512];
};

DEFINE_MAP(context_copy, MAP_ARRAY, struct context_copy, 1);

SEC("raw_tp/task_rename")
int read_context(void *ctx)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	struct context_copy *out = lookup(&context_copy, 0);

	if (out && out->caller == (u32)bpf_get_current_pid_tgid())
		bpf_core_read(out->words, sizeof(out->words), BPF_CORE_READ(task, audit_context));
	return 0;
}
