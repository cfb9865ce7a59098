/* SPDX-License-Identifier: GPL-2.0-only */
/* The few kernel types that the programs read. CO-RE resolves every offset at load time. */
#pragma once

typedef unsigned char __u8, u8;
typedef unsigned short __u16, __be16, u16;
typedef unsigned int __u32, __be32, __wsum, u32;
typedef unsigned long long __u64, u64;
typedef short __s16;
typedef int __s32;
typedef long long __s64;

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>

enum { MAP_HASH = 1, MAP_ARRAY, MAP_PERCPU_HASH = 5, MAP_PERCPU_ARRAY, MAP_CGROUP_ARRAY = 8 };

/* Naming the types puts them in the object's BTF, against which a test checks Python's mirrors. */
#define DEFINE_HASH(name, kind, key_type, value_type, entries) \
	struct {                                               \
		__uint(type, kind);                            \
		__uint(max_entries, entries);                  \
		__type(key, key_type);                         \
		__type(value, value_type);                     \
	} name SEC(".maps")

#define DEFINE_MAP(name, kind, value_type, entries) DEFINE_HASH(name, kind, u32, value_type, entries)

static __always_inline void *lookup(void *map, u32 key)
{
	return bpf_map_lookup_elem(map, &key);
}

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
	struct list_head *next;
};

struct audit_krule {
	u32 action;
	u32 mask[AUDIT_MASK_WORDS];
	u32 field_count;
	char *filterkey;
	void *fields;
	struct list_head list;
	u64 prio;
};

struct audit_entry {
	struct list_head list;
	struct audit_krule rule;
};

struct audit_names {
	struct list_head list;
	unsigned long ino;
};

struct audit_context {
	u32 major;
	u32 arch;
	u64 prio; /* of the best rule that has matched this syscall so far */
	int name_count;
	struct list_head names_list;
	void *aux;
	struct list_head killed_trees;
	int fds[2];
};

struct upid {
	int nr;
};

struct pid {
	struct upid numbers[1];
};

struct signal_struct {
	struct pid *pids[4];
};

union rcu_special {
	u32 s;
};

struct task_struct {
	int pid;
	int tgid;
	void *mm;
	char comm[16];
	unsigned long nvcsw;
	unsigned long nivcsw;
	struct list_head tasks;
	struct task_struct *group_leader;
	struct audit_context *audit_context;
	u64 stime;
	void *cred;
	void *signal;
	void *thread_pid;
	int rcu_read_lock_nesting;
	union rcu_special rcu_read_unlock_special;
	u32 kstack_offset;
};

#pragma clang attribute pop

#define OFFSET_OF(type, member) __builtin_preserve_field_info(((type *)0)->member, BPF_FIELD_BYTE_OFFSET)
#define OFFSET_IF_ANY(type, member) \
	(bpf_core_field_exists(((type *)0)->member) ? OFFSET_OF(type, member) : 0)
#define CONTEXT_OFFSET(member) OFFSET_OF(struct audit_context, member)
#define CONTEXT_SIZE bpf_core_type_size(struct audit_context)
#define READ_CONTEXT BPF_CORE_READ

/* bpf_probe_read_kernel is for GPL-compatible programs only. */
char LICENSE[] SEC("license") = "GPL";
