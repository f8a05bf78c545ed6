/* SPDX-License-Identifier: MIT */
/* Tells runtimes by the names of their files, and Go by its linker's note. */
#include "cli/advice/runtimes.h"

#include <fnmatch.h>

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
