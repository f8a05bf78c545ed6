/* SPDX-License-Identifier: MIT */
/* Where the files of split DWARF are looked for: a binary's package, and each unit's .dwo file. */
#include <stdio.h>

#include "base/map.h"
#include "base/path.h"
#include "find/search.h"

#define DEBUG_SUFFIX ".debug"

static struct uwc_file_search begin_split_search(struct uwc_finder *finder, enum uwc_topic topic,
						 const struct uwc_split_request *request)
{
	struct uwc_file_search search = uwc_search_begin(finder, topic, request->id);

	search.live_pid = request->debug->live_pid;
	search.verify = request->verify;
	search.verify_context = request->context;
	return search;
}

static int end_split_search(struct uwc_file_search *search, struct uwc_elf **file, char *problem)
{
	memcpy(problem, search->problem, UNWCORE_MAX_MESSAGE);
	return uwc_search_end(search, file);
}

/* FILE.dwp, and for NAME.debug also NAME.dwp. */
static void search_package_of(struct uwc_file_search *search, const char *path)
{
	const char *name = path ? uwc_base_name(path) : NULL;
	const char *dot = name ? strrchr(name, '.') : NULL;
	char package[PATH_MAX];

	if (name && snprintf(package, sizeof(package), "%s.dwp", name) < PATH_MAX)
		uwc_search_beside(search, path, package);
	if (dot && strcmp(dot, DEBUG_SUFFIX) == 0 &&
	    snprintf(package, sizeof(package), "%.*s.dwp", (int)(dot - name), name) < PATH_MAX)
		uwc_search_beside(search, path, package);
}

int uwc_find_package(struct uwc_finder *finder, const struct uwc_split_request *request,
		     struct uwc_elf **file, char *problem)
{
	struct uwc_file_search search = begin_split_search(finder, UWC_TOPIC_DWP, request);
	char path[PATH_MAX], name[PATH_MAX];

	uwc_search_pack(&search);
	uwc_undeleted_path(request->id->path, path);
	if (*path && snprintf(name, sizeof(name), "%s.dwp", uwc_base_name(path)) < PATH_MAX) {
		uwc_search_debug_name(&search, path, request->binary_path, name);
		if (request->debug != request->binary)
			uwc_search_beside(&search, request->debug->path, name);
	}
	search_package_of(&search, request->binary_path);
	if (request->debug != request->binary)
		search_package_of(&search, request->debug->path);
	return end_split_search(&search, file, problem);
}

/* `tail` is relative, and is tried in each folder to which a build may have been moved. */
static void search_tail(struct uwc_file_search *search, const struct uwc_split_request *request,
			const char *binary_path, const char *tail)
{
	const struct unwcore_store_options *options = search->options;
	int folder = (int)(uwc_base_name(binary_path) - binary_path);
	/* Only a plain name may be a link that leads out of the caller's folder. */
	bool is_plain = !strchr(tail, '/');

	if (folder) {
		uwc_search_target(search, "%.*s%s", folder, binary_path, tail);
		/* Many builds put programs in bin/ or lib/, beside the folders of their objects. */
		uwc_search_target(search, "%.*s../%s", folder, binary_path, tail);
	}
	if (request->binary_path && strcmp(request->binary_path, binary_path) != 0)
		uwc_search_beside(search, request->binary_path, tail);
	if (request->debug != request->binary)
		uwc_search_beside(search, request->debug->path, tail);
	for (uint32_t i = 0; i <= options->debug_dir_count; i++) {
		const char *given = i < options->debug_dir_count ? options->debug_dirs[i]
								 : options->recording_dir;

		if (given && is_plain)
			uwc_search_path(search, NULL, "%s/%s", given, tail);
		else if (given)
			uwc_search_path(search, given, "%s", tail);
	}
}

int uwc_find_dwo(struct uwc_finder *finder, const struct uwc_split_request *request,
		 const char *compile_dir, const char *name, struct uwc_elf **file, char *problem)
{
	struct uwc_file_search search = begin_split_search(finder, UWC_TOPIC_DWO, request);
	char binary_path[PATH_MAX], path[PATH_MAX];

	uwc_undeleted_path(request->id->path, binary_path);
	if (name[0] == '/' || !compile_dir || !uwc_join_path(path, compile_dir, name))
		snprintf(path, sizeof(path), "%s", name);
	search.question.path = path;
	uwc_search_pack(&search);
	if (path[0] == '/')
		uwc_search_target(&search, "%s", path);
	/* The dwo id tells the right file, so any ending of the path is safe to try. */
	for (const char *tail = path + strspn(path, "/"); *tail && !search.best;) {
		search_tail(&search, request, binary_path, tail);
		tail += strcspn(tail, "/");
		tail += strspn(tail, "/");
	}
	if (!search.best && !search.error)
		uwc_search_refuse(&search, UNWCORE_E_NOT_FOUND,
				  "its split DWARF is missing (%s, or a package %s.dwp)", path,
				  uwc_base_name(binary_path));
	return end_split_search(&search, file, problem);
}

static int take_any(void *context, struct uwc_elf *file)
{
	(void)context;
	(void)file;
	return 0;
}

bool uwc_add_split_mark(struct uwc_finder *finder, const struct unwcore_module_id *id,
			const struct uwc_elf *binary, const char *binary_path,
			const struct uwc_elf *debug, uint64_t *mark)
{
	struct uwc_split_request request = { id, binary, binary_path, debug, .verify = take_any };
	char problem[UNWCORE_MAX_MESSAGE];
	struct uwc_elf *package;

	/* Skeletons always come with this table. */
	if (!uwc_elf_section(debug, ".debug_addr"))
		return true;

	int error = uwc_find_package(finder, &request, &package, problem);

	if (!error) {
		*mark += package->size;
		uwc_elf_close(package);
	} else if (uwc_elf_section(debug, ".debug_gnu_pubnames")) {
		/*
		 * gcc and clang add that section to split DWARF. Any folder may have .dwo files,
		 * and each scope has folders of its own.
		 */
		*mark += uwc_hash(id->path, uwc_base_name(id->path) - id->path) +
			 uwc_mix(finder->scope_number);
	}
	return error != UNWCORE_E_NO_MEMORY;
}
