/* SPDX-License-Identifier: MIT */
/* The perf maps and jitdumps of recorded processes, whose copies are kept up as they grow. */
#pragma once

#include "cli/record/saver/cache.h"
#include "cli/record/saver/mapped_file.h"
#include "cli/record/saver/roots.h"

struct jit_saver *jits_new(struct saver_cache *cache);
/* After the last jits_save(). */
void jits_free(struct jit_saver *jits);

/* The process has mapped code that is in no ELF file, or its jitdump. */
void jits_note_code(struct jit_saver *jits, struct process_root *root,
		    const struct mapped_file *mapping);
void jits_note_fork(struct jit_saver *jits, struct process_root *root, int32_t pid, int32_t parent);
/* Returns whether the process has JIT code, so that jits_save() should come soon. */
bool jits_note_exit(struct jit_saver *jits, int32_t pid);

/* Brings the copies up to date. One thread at a time. */
void jits_save(struct jit_saver *jits, bool is_last);
/* The file of the latest process with this recorded pid, or -1. Any thread. */
int jits_open(struct jit_saver *jits, int32_t pid, bool is_dump);
