/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Where a file lies: its device, and its path within that file system.
 *
 * A watch matches by just that, whatever links or mounts a name went through. So the result holds
 * for a container's files too, once tools/impact/mounts.py has found where the host shows them.
 */
#pragma once

#include "../kernel.h"

#define DEEPEST 20
#define PATH_BYTES 256 /* a power of two */
#define PART_BYTES 128

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct super_block {
	u32 s_dev;
};

struct qstr {
	const char *name;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
	struct super_block *d_sb;
};

struct path {
	struct dentry *dentry;
};

struct file {
	u32 f_mode;
	struct path f_path;
};

struct fdtable {
	u32 max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct fs_struct {
	struct path root, pwd;
};

#pragma clang attribute pop

struct location {
	u32 device;
	u16 used;
	u16 is_whole;
	char parts[PATH_BYTES + PART_BYTES]; /* from the file up, each ending in a zero */
};

static __always_inline void locate(struct location *place, struct dentry *dentry)
{
	place->used = place->is_whole = 0;
	if (!dentry)
		return;
	place->device = BPF_CORE_READ(dentry, d_sb, s_dev);
#pragma unroll
	for (int i = 0; i < DEEPEST; i++) {
		struct dentry *parent = BPF_CORE_READ(dentry, d_parent);
		const char *name = BPF_CORE_READ(dentry, d_name.name);
		u64 used = *(volatile u16 *)&place->used;
		long length;

		if (parent == dentry) {
			place->is_whole = 1;
			return;
		}
		if (used >= PATH_BYTES)
			return;
		length = bpf_probe_read_kernel_str(&place->parts[used], PART_BYTES, name);
		if (length <= 0)
			return;
		*(volatile u16 *)&place->used += length;
		dentry = parent;
	}
}

static __always_inline struct file *file_of(struct files_struct *files, u32 descriptor)
{
	struct fdtable *table = BPF_CORE_READ(files, fdt);
	struct file *file = 0;

	if (descriptor < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + descriptor);
	return file;
}
