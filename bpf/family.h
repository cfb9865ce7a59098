/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Which processes belong to a command that the tool launched: one bit per process id, inherited
 * at fork. A reused id gets its bit afresh, so nothing needs to run at exit.
 */
#pragma once

#include "kernel.h"

#define PID_LIMIT (1 << 22)

DEFINE_MAP(family, MAP_ARRAY, u64, PID_LIMIT / 64);
DEFINE_MAP(launcher, MAP_ARRAY, u32, 1); /* its children belong, though it does not */

static __always_inline int in_family(u32 tgid)
{
	u64 *word = lookup(&family, tgid / 64);

	return word && (*word >> tgid % 64 & 1);
}

SEC("raw_tp/sched_process_fork")
int follow_fork(u64 *args)
{
	struct task_struct *child = (struct task_struct *)args[1];
	u32 parent = bpf_get_current_pid_tgid() >> 32;
	u32 tgid = BPF_CORE_READ(child, tgid);
	u64 *word = lookup(&family, tgid / 64);
	u32 *root = lookup(&launcher, 0);
	u64 bit = 1ULL << tgid % 64;
	u64 wanted;

	if (!word || !root || tgid == parent)
		return 0;
	wanted = parent == *root || in_family(parent) ? bit : 0;
	/* Old kernels have no atomic OR. Only this fork changes this bit, so adding is safe. */
	__sync_fetch_and_add(word, wanted - (*word & bit));
	return 0;
}
