/* SPDX-License-Identifier: MIT */
/* Opens JIT files in the scratch folder as a module, one at a time. */
#pragma once

#include "store/lock.h"
#include "tables/jit/file.h"
#include "tests/support/scratch.h"

static unwcore_store *store;
static struct uwc_binary *binary;

static inline void close_files(void)
{
	if (binary)
		uwc_module_unlock(binary);
	unwcore_store_free(store);
	binary = NULL;
	store = NULL;
}

static inline void open_module(const char *map, const char *jitdump, int64_t recording_end)
{
	struct unwcore_module_id id = { sizeof(id), UNWCORE_MODULE_JIT, .path = map,
					.jitdump_path = jitdump, .recording_end = recording_end };
	unwcore_module *module;

	close_files();
	REQUIRE(unwcore_store_new(NULL, &store) == 0);
	REQUIRE(unwcore_store_get_module(store, &id, &module) == 0);
	binary = uwc_module_lock(module);
	REQUIRE(binary);
}

static inline void open_files(const char *map, const char *jitdump)
{
	open_module(map, jitdump, 0);
}

static inline const char *name_at(uint64_t addr, uint64_t time)
{
	struct uwc_jit_function function;

	return uwc_jit_function(binary, addr, time, &function) ? function.name : "";
}
