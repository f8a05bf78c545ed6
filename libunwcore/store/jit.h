/* SPDX-License-Identifier: MIT */
/* Questions about JIT modules, on the terms of store/queries.h. */
#pragma once

#include "base/arena.h"
#include "store/module.h"
#include "tables/jit/jit.h"

/*
 * The module of the code that a process has inherited from its parent. It names that by the
 * process's `own` module, or else as `parent` did at the time of the fork, which is 0 if not known.
 * It has the parent's path. Returns 0 or an enum unwcore_error.
 */
int uwc_store_get_inherited_jit(unwcore_module *own, unwcore_module *parent, uint64_t fork_time,
				unwcore_module **module);

/* The identity that names the process's own files. */
const struct unwcore_module_id *uwc_module_jit_own_id(const unwcore_module *module);

/* Says that a sample with this time has been taken, so one reading of the files serves up to it. */
void uwc_module_jit_note_sample(unwcore_module *module, uint64_t time);
/* Whether the times of samples are known not to be CLOCK_MONOTONIC, as those of a jitdump are. */
void uwc_module_jit_set_other_clock(unwcore_module *module, bool has_other_clock);
bool uwc_module_jit_has_other_clock(const unwcore_module *module);

/* As uwc_jit_rule(). */
bool uwc_module_jit_row(struct uwc_account *account, unwcore_module *module,
			const struct uwc_arch *arch, uint64_t addr, uint64_t time,
			struct uwc_row *row, bool *timeless);
/* As uwc_jit_function(), with copies of the strings in `strings`; if that is NULL, with none. */
bool uwc_module_jit_function(struct uwc_account *account, unwcore_module *module, uint64_t addr,
			     uint64_t time, struct uwc_jit_function *function,
			     struct uwc_arena *strings);
/* As uwc_jit_has_code(), of the process's own files. */
bool uwc_module_jit_has_code(struct uwc_account *account, unwcore_module *module,
			     struct uwc_range range);
/* As uwc_jit_has_load(), of the process's own files. */
bool uwc_module_jit_has_load(struct uwc_account *account, unwcore_module *module, uint64_t after,
			     uint64_t time);
/* As uwc_jit_dump_is_behind(). */
bool uwc_module_jit_dump_is_behind(struct uwc_account *account, unwcore_module *module,
				   uint64_t time, uint64_t *size);
/* As uwc_jit_get_status(), of the process's own files. */
struct uwc_jit_status uwc_module_jit_status(struct uwc_account *account, unwcore_module *module);
