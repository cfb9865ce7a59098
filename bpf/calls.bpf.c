// SPDX-License-Identifier: GPL-2.0-only
/*
 * The program of `rules impact`. It counts every syscall as it returns, and keeps a fair sample of
 * each sort, with all that a rule could test. tools/impact/maps.py mirrors the structs.
 *
 * A sort is one syscall of one ABI. Opens have three more, since a rule usually wants just the rare
 * ones. The n-th call of a sort replaces one of its k samples with a chance of k in n, so each call
 * is as likely to be kept as any other, and few calls of a busy sort cost more than the counting.
 */
#include "calls/location.h"

#define NUMBERS 512 /* for each ABI */
#define SORTS (2 * NUMBERS + 32)
#define MOST_SAMPLES 16384
#define NAME_BYTES 192
#define COUNT_EACH_UP_TO                                                                           \
	65536 /* beyond it, CPUs touch the shared count once in COUNT_STEP calls                   \
	       */
#define COUNT_STEP 16
#define NO_ARGUMENT 7
#define CWD_DESCRIPTOR (-100)
#define WRITING_FLAGS 3

enum { OPEN_WRITES, OPEN_IS_DENIED, OPEN_FAILS };
enum { EPERM = 1, EACCES = 13 };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	u32 val;
} kuid_t, kgid_t;

struct cred {
	kuid_t uid, euid, suid, fsuid;
	kgid_t gid, egid, sgid, fsgid;
};

struct mm_struct {
	unsigned long arg_start, arg_end, env_end;
	struct file *exe_file;
};

struct thread_info {
	u32 status;
};

struct task_struct___caller {
	struct thread_info thread_info;
	struct task_struct *real_parent;
	const struct cred *cred;
	struct mm_struct *mm;
	struct fs_struct *fs;
	struct files_struct *files;
	kuid_t loginuid;
	u32 sessionid, personality;
};

#pragma clang attribute pop

/* Which of a syscall's arguments say what. */
struct shape {
	u16 samples; /* to keep of each of its sorts */
	u16 more_sorts; /* of an open: the first of its other three sorts */
	u8 flags;
	u8 descriptors[2], names[2];
	u8 starts_a_program;
};

struct call {
	u64 arguments[8];
	__s64 result;
	u32 pid, ppid, auid, sessionid, pers;
	u32 uid, euid, suid, fsuid, gid, egid, sgid, fsgid;
	u32 file_mode; /* of what an open returned, and otherwise 0 */
	u32 command_bytes;
	u32 has_context;
	char comm[16];
	char names[2][NAME_BYTES]; /* after an execve, the second holds the start of the command */
	struct location exe;
	struct location starts[2]; /* where each name starts from, or the file that was opened */
};

struct ignored {
	u32 own_pid, auditd_pid;
};

struct counts {
	u64 of[SORTS];
};

struct effort {
	u64 runs, sampling_ns;
};

DEFINE_MAP(ignored, MAP_ARRAY, struct ignored, 1);
DEFINE_MAP(shapes, MAP_ARRAY, struct shape, 2 * NUMBERS);
DEFINE_MAP(counts, MAP_ARRAY, struct counts, 1);
DEFINE_MAP(effort, MAP_PERCPU_ARRAY, struct effort, 1);
DEFINE_MAP(scratch, MAP_PERCPU_ARRAY, struct call, 1);
DEFINE_HASH(samples, MAP_HASH, u32, struct call, MOST_SAMPLES); /* by sort << 16 | place */

/* The index of the call's shape, from the registers that the kernel saved on entry. */
static __always_inline u64 number_of(u64 *registers)
{
#if defined(__TARGET_ARCH_x86)
	/* A 64-bit program can make a 32-bit call too, so the registers alone do not tell. */
	struct task_struct___caller *task = (void *)this_task();
	u64 number = -1,
	    is_compat = BPF_CORE_READ(task, thread_info.status) >> 1 & 1; /* TS_COMPAT */

	bpf_probe_read_kernel(&number, sizeof(number), registers + 15); /* orig_ax */
#else
	u64 saved[3] = {}, number, is_compat;

	bpf_probe_read_kernel(saved, sizeof(saved),
			      registers + 33); /* pstate, orig_x0, syscallno */
	number = (u32)saved[2];
	is_compat = saved[0] >> 4 & 1;
#endif
	return number < NUMBERS ? number + is_compat * NUMBERS : 2 * NUMBERS;
}

static __always_inline void read_arguments(u64 *arguments, u64 *registers, int is_compat)
{
#if defined(__TARGET_ARCH_x86)
	u64 saved[10] = {}; /* bx, r11, r10, r9, r8, ax, cx, dx, si, di */

	bpf_probe_read_kernel(saved, sizeof(saved), registers + 5);
	arguments[0] = is_compat ? (u32)saved[0] : saved[9];
	arguments[1] = is_compat ? (u32)saved[6] : saved[8];
	arguments[2] = is_compat ? (u32)saved[7] : saved[7];
	arguments[3] = is_compat ? (u32)saved[8] : saved[2];
#else
	bpf_probe_read_kernel(arguments, 4 * sizeof(u64), registers);
	bpf_probe_read_kernel(arguments, sizeof(u64), registers + 34);
#endif
}

static __always_inline u64 argument(struct call *call, u64 index)
{
	OPAQUE(index);
	return call->arguments[index & 7];
}

static __always_inline void read_caller(struct call *call, struct task_struct___caller *task)
{
	const struct cred *cred = BPF_CORE_READ(task, cred);
	struct mm_struct *mm = BPF_CORE_READ(task, mm);

	call->ppid = BPF_CORE_READ(task, real_parent, tgid);
	call->auid = BPF_CORE_READ(task, loginuid.val);
	call->sessionid = BPF_CORE_READ(task, sessionid);
	call->pers = BPF_CORE_READ(task, personality);
	call->uid = BPF_CORE_READ(cred, uid.val);
	call->euid = BPF_CORE_READ(cred, euid.val);
	call->suid = BPF_CORE_READ(cred, suid.val);
	call->fsuid = BPF_CORE_READ(cred, fsuid.val);
	call->gid = BPF_CORE_READ(cred, gid.val);
	call->egid = BPF_CORE_READ(cred, egid.val);
	call->sgid = BPF_CORE_READ(cred, sgid.val);
	call->fsgid = BPF_CORE_READ(cred, fsgid.val);
	call->command_bytes = BPF_CORE_READ(mm, arg_end) - BPF_CORE_READ(mm, arg_start);
	call->has_context = BPF_CORE_READ((struct task_struct *)task, audit_context) != 0;
	bpf_get_current_comm(call->comm, sizeof(call->comm));
	locate(&call->exe, BPF_CORE_READ(mm, exe_file, f_path.dentry));
}

/* Read the call's n-th name, and return the folder that it starts from, or its descriptor's file.
 */
static __always_inline struct dentry *read_name(struct call *call, struct shape *shape, int n,
						struct task_struct___caller *task)
{
	int descriptor = shape->descriptors[n] == NO_ARGUMENT
				 ? CWD_DESCRIPTOR
				 : argument(call, shape->descriptors[n]);
	struct file *file;

	call->names[n][0] = 0;
	if (shape->names[n] == NO_ARGUMENT && shape->descriptors[n] == NO_ARGUMENT)
		return 0;
	if (shape->starts_a_program && call->result == 0) {
		/* The old registers are gone, but the name is on the new stack, after the
		 * environment. */
		bpf_probe_read_user_str(call->names[n], NAME_BYTES,
					(void *)BPF_CORE_READ(task, mm, env_end));
		descriptor = CWD_DESCRIPTOR;
	} else if (shape->names[n] != NO_ARGUMENT)
		bpf_probe_read_user_str(call->names[n], NAME_BYTES,
					(void *)argument(call, shape->names[n]));
	if (call->names[n][0] == '/')
		return BPF_CORE_READ(task, fs, root.dentry);
	if (descriptor == CWD_DESCRIPTOR)
		return BPF_CORE_READ(task, fs, pwd.dentry);
	file = file_of(BPF_CORE_READ(task, files), descriptor);
	return BPF_CORE_READ(file, f_path.dentry);
}

static __always_inline void read_files(struct call *call, struct shape *shape,
				       struct task_struct___caller *task)
{
	struct dentry *start = read_name(call, shape, 0, task);

	call->file_mode = 0;
	if (shape->more_sorts && call->result >= 0) {
		struct file *file = file_of(BPF_CORE_READ(task, files), call->result);

		start = BPF_CORE_READ(file, f_path.dentry);
		call->file_mode = BPF_CORE_READ(file, f_mode) | 1;
	}
	OPAQUE(start);
	locate(&call->starts[0], start);
	start = read_name(call, shape, 1, task);
	OPAQUE(start);
	locate(&call->starts[1], start);
	if (shape->starts_a_program && call->result == 0) {
		u64 size = call->command_bytes < NAME_BYTES ? call->command_bytes : NAME_BYTES;

		OPAQUE(size);
		if (size <= NAME_BYTES)
			bpf_probe_read_user(call->names[1], size,
					    (void *)BPF_CORE_READ(task, mm, arg_start));
	}
}

static __always_inline u64 sort_of_open(struct call *call, struct shape *shape, u64 usual)
{
	if (call->result == -EACCES || call->result == -EPERM)
		return shape->more_sorts + OPEN_IS_DENIED;
	if (call->result < 0)
		return shape->more_sorts + OPEN_FAILS;
	return argument(call, shape->flags) & WRITING_FLAGS ? shape->more_sorts + OPEN_WRITES
							    : usual;
}

SEC("raw_tp/sys_exit")
int sample_call(u64 *args)
{
	u64 *registers = (u64 *)args[0], number = number_of(registers), sort = number, seen, start;
	u32 pid = bpf_get_current_pid_tgid() >> 32, random, place, key;
	struct shape *shape = lookup(&shapes, number);
	struct ignored *ignore = lookup(&ignored, 0);
	struct counts *counted = lookup(&counts, 0);
	struct effort *spent = lookup(&effort, 0);
	struct call *call = lookup(&scratch, 0);

	if (!shape || !ignore || !counted || !spent || !call)
		return 0;
	spent->runs++;
	if (pid == ignore->own_pid || pid == ignore->auditd_pid)
		return 0;
	call->result = args[1];
	if (shape->more_sorts) {
		read_arguments(call->arguments, registers, number >= NUMBERS);
		sort = sort_of_open(call, shape, number);
	}
	OPAQUE(sort);
	if (sort >= SORTS)
		return 0;
	random = bpf_get_prandom_u32();
	seen = counted->of[sort];
	if (seen < COUNT_EACH_UP_TO)
		__sync_fetch_and_add(&counted->of[sort], 1);
	else if (random % COUNT_STEP == 0)
		__sync_fetch_and_add(&counted->of[sort], COUNT_STEP);
	place = seen < shape->samples ? seen : random * (seen + 1) >> 32;
	if (place >= shape->samples)
		return 0;

	start = bpf_ktime_get_ns();
	key = sort << 16 | place;
	call->pid = pid;
	read_arguments(call->arguments, registers, number >= NUMBERS);
	read_caller(call, (struct task_struct___caller *)this_task());
	read_files(call, shape, (struct task_struct___caller *)this_task());
	bpf_map_update_elem(&samples, &key, call, 0);
	spent->sampling_ns += bpf_ktime_get_ns() - start;
	return 0;
}
