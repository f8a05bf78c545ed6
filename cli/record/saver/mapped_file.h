/* SPDX-License-Identifier: MIT */
/* Opens the files that recorded processes have mapped. */
#pragma once

#include "elf/file.h"

struct process_root;

#define MAPPED_ID_SIZE 20

/* An executable mapping, as an MMAP2 record gives it. */
struct mapped_file {
	int32_t pid, tid;
	uint64_t start, size, offset;
	const char *path; /* also "//anon", "[vdso]", "... (deleted)" or ".../jit-PID.dump" */
	/* These four are set if there is no build-id. The generation may be 0. */
	uint32_t major, minor;
	uint64_t inode, generation;
	uint8_t build_id_size;
	uint8_t build_id[MAPPED_ID_SIZE];
};

/* Opens a regular file for reading, and nothing else. No link leads out of the root. Or -1. */
int open_under_root(const struct process_root *root, const char *path);
/*
 * The ELF file that was mapped, or NULL if it is none or cannot be had. `start_date` is that of
 * the recording.
 */
struct uwc_elf *open_mapped_file(const struct process_root *root, const struct mapped_file *mapping,
				 int64_t start_date);
/* A copy of the vdso that was mapped, or NULL. `is_like_ours`: the process has our word size. */
struct uwc_elf *read_vdso(const struct mapped_file *mapping, bool is_like_ours);
