/* SPDX-License-Identifier: MIT */
/* Naming a frame in JIT code, by its process's perf map or jitdump. */
#include "names/query.h"

void uwc_name_in_jit(const struct uwc_query *query)
{
	const struct unwcore_naming_options *options = query->options;
	unwcore_names *names = query->names;
	struct uwc_jit_function function;
	bool found = uwc_module_jit_function(&names->account, query->frame.module,
					     uwc_query_address(query, 0), options->time, &function,
					     &names->strings);
	struct unwcore_name name = { .symbol = function.name,
				     .start = function.range.start,
				     .first_time = function.first_time,
				     .last_time = function.last_time };

	if (options->flags & UNWCORE_NAMING_LINES) {
		name.file = function.file;
		name.line = function.line;
	}
	if (!found)
		name.unnamed = function.has_files ? UNWCORE_UNNAMED_NO_JIT_CODE
						  : UNWCORE_UNNAMED_NO_JIT_FILE;
	uwc_names_add_mangled(names, query->index, name, options->flags);
}
