/* SPDX-License-Identifier: MIT */
/* Tells runtimes by the names of their files, and Go by its linker's note. */
#include "cli/advice/runtimes.h"

#include <fnmatch.h>

#include "cli/errors.h"

enum runtime runtime_of_name(const char *name)
{
	static const struct {
		const char *pattern;
		enum runtime runtime;
	} names[] = {
		{ "java", RUNTIME_JAVA },
		{ "libjvm.so*", RUNTIME_JAVA },
		{ "node", RUNTIME_NODE },
		{ "nodejs", RUNTIME_NODE },
		{ "libnode.so*", RUNTIME_NODE },
		{ "dotnet", RUNTIME_DOTNET },
		{ "libcoreclr.so*", RUNTIME_DOTNET },
		{ "luajit*", RUNTIME_LUAJIT },
		{ "libluajit*", RUNTIME_LUAJIT },
		{ "python", RUNTIME_CPYTHON },
		{ "python3*", RUNTIME_CPYTHON },
		{ "libpython3*", RUNTIME_CPYTHON },
	};

	for (size_t i = 0; i < UWC_COUNT(names); i++)
		if (!fnmatch(names[i].pattern, name, 0))
			return names[i].runtime;
	return RUNTIME_NONE;
}

/* Go's build-id is a note of type 4 with the owner "Go", which linkers put in the first page. */
static bool has_go_note(unwcore_module *module)
{
	static const char type_and_owner[] = { 4, 0, 0, 0, 'G', 'o', 0, 0 };
	char page[4096];
	int64_t size = unwcore_module_read(module, 0, page, sizeof(page));

	return size > 0 && memmem(page, (size_t)size, type_and_owner, sizeof(type_and_owner));
}

enum runtime runtime_of_module(const struct uwc_frame_location *location)
{
	const struct uwc_module_info *info = location->module_info;

	if (!location->module || info->kind != UNWCORE_MODULE_FILE)
		return RUNTIME_NONE;
	if (!info->problem && has_go_note(location->module))
		return RUNTIME_GO;
	return runtime_of_name(info->base_name);
}

bool matches_any(const char *name, const char *const *patterns)
{
	while (name && *patterns && fnmatch(*patterns, name, 0))
		patterns++;
	return name && *patterns;
}

/* A shared C library is often stripped, and a static one is known only by its symbols. */
bool is_start_up_code(const struct uwc_frame_location *starter)
{
	static const char *const files[] = { "libc.so*", "libc-[0-9]*", "libpthread[.-]*",
					     "ld-musl-*", NULL };
	static const char *const functions[] = { "*libc_start_*main*", "generic_start_main*",
						 "start_thread", NULL };
	struct unwcore_frame frame = { .module = starter->module,
				       .vaddr = starter->vaddr,
				       .flags = UNWCORE_FRAME_RETURN_ADDRESS };
	struct unwcore_name name = { .size = sizeof(name) };
	unwcore_names *names;

	if (matches_any(starter->module_info->base_name, files))
		return true;
	must(unwcore_symbolize(&frame, 1, sizeof(frame), NULL, &names));

	bool is_known =
		!unwcore_names_get(names, 0, 0, &name) && matches_any(name.symbol, functions);

	unwcore_names_free(names);
	return is_known;
}
