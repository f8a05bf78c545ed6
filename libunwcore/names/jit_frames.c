/* SPDX-License-Identifier: MIT */
/* Naming a frame in JIT code, by its process's perf map or jitdump. */
#include "names/query.h"

void uwc_name_in_jit(const struct uwc_query *query)
{
	const struct unwcore_naming_options *options = query->options;
	uint64_t addr = uwc_query_address(query, 0);
	struct uwc_jit_function function;
	struct unwcore_name name = { 0 };
	struct uwc_arena *strings = &query->names->strings;

	if (uwc_module_jit_function(strings, query->frame.module, addr, options->time, &function)) {
		name.symbol = function.name;
		name.start = function.range.start;
		name.first_time = function.first_time;
		name.last_time = function.last_time;
		if (options->flags & UNWCORE_NAMING_LINES) {
			name.file = function.file;
			name.line = function.line;
		}
	} else if (options->time &&
		   uwc_module_jit_function(strings, query->frame.module, addr, 0, &function)) {
		name.first_time = name.last_time = options->time;
	}
	uwc_names_add_mangled(query->names, query->index, name, options->flags);
}
