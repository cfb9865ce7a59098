/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What every program starts from, whether libbpf or BCC loads it.
 *
 * The programs use no loops and no global data, and keep to 4,096 instructions, which is what
 * the verifiers of old kernels accept.
 */
#pragma once

#define AUDIT_ARCH_64BIT 0x80000000
#define AUDIT_MASK_WORDS 64

#ifdef WITH_BCC
#include "bcc.h"
#else
#include "core.h"
#endif

/* Keeps the compiler from reasoning about a value, where that makes longer or branching code. */
#define OPAQUE(value) asm volatile("" : "+r"(value))

/* The n-th argument (from 0) of a function under a kprobe. */
#if defined(__TARGET_ARCH_x86)
#define KPROBE_ARG(regs, n) (((u64 *)(regs))[(n) < 4 ? 14 - (n) : 13 - (n)])
#else
#define KPROBE_ARG(regs, n) (((u64 *)(regs))[n])
#endif

static __always_inline struct task_struct *this_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}
