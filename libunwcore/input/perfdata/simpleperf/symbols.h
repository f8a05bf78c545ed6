/* SPDX-License-Identifier: MIT */
/* Gives the symbols in simpleperf's list of files to the modules that are mapped from them. */
#pragma once

#include "input/perfdata/header.h"
#include "input/process/tasks.h"

/* Zeroed, it is empty. It must outlast the tasks that it has been used with. */
struct uwc_simpleperf_symbols {
	struct uwc_map by_path; /* the address of its struct uwc_string */
	struct uwc_arena arena;
};

/* Reads either form of the feature. After UNWCORE_E_DAMAGED, the intact files have been read. */
int uwc_simpleperf_symbols_read(struct uwc_simpleperf_symbols *symbols, struct uwc_dsos *dsos,
				const struct uwc_feature *feature, bool big_endian);
/*
 * Relates a file's symbols to a mapping of it, before the tasks get that. Bytecode with symbols
 * becomes code. False if out of memory.
 */
bool uwc_simpleperf_symbols_map(const struct uwc_simpleperf_symbols *symbols, struct uwc_dsos *dsos,
				struct uwc_mmap *map, uint32_t protection, bool in_kernel);
void uwc_simpleperf_symbols_clear(struct uwc_simpleperf_symbols *symbols);
