/* SPDX-License-Identifier: MIT */
/* Where separate debug files, and the files that dwz splits off them, are looked for. */
#include <stdio.h>

#include "base/bytes.h"
#include "base/path.h"
#include "base/strings.h"
#include "elf/section.h"
#include "find/search.h"

#define MAX_LINK_BYTES (PATH_MAX + UNWCORE_MAX_BUILD_ID)
#define DWZ_FOLDER "/.dwz/" /* where distributions keep those files */

/* A link section begins with a file name. Returns it, with the cursor just after it; or NULL. */
static const char *read_link(const struct uwc_elf *file, const char *name,
			     char contents[MAX_LINK_BYTES], struct uwc_cursor *rest)
{
	const char *ident = elf_getident(file->elf, NULL);
	struct uwc_section section;

	if (!ident || !uwc_section_of(&section, NULL, file, uwc_elf_section(file, name)) ||
	    section.size > MAX_LINK_BYTES || !uwc_section_read_into(&section, (uint8_t *)contents))
		return NULL;
	*rest = uwc_cursor_over(contents, section.size, ident[EI_DATA] == ELFDATA2MSB);
	return (const char *)uwc_take(rest, strnlen(contents, section.size) + 1);
}

void uwc_search_debug_name(struct uwc_file_search *search, const char *path,
			   const char *binary_path, const char *name)
{
	const struct unwcore_store_options *options = search->options;
	int folder = (int)(uwc_base_name(path) - path);
	char hidden[PATH_MAX];

	if (*path) {
		uwc_search_target(search, "%.*s%s", folder, path, name);
		uwc_search_target(search, "%.*s.debug/%s", folder, path, name);
		uwc_search_target(search, UWC_SYSTEM_DEBUG_DIR "/%.*s%s", folder, path, name);
	}
	/* Packages still file under /lib and /bin what the kernel reports under /usr. */
	if (uwc_starts_with(path, "/usr/"))
		uwc_search_target(search, UWC_SYSTEM_DEBUG_DIR "%.*s%s", folder - 4, path + 4,
				  name);
	if (snprintf(hidden, sizeof(hidden), ".debug/%s", name) < PATH_MAX) {
		uwc_search_beside(search, binary_path, name);
		uwc_search_beside(search, binary_path, hidden);
	}
	for (uint32_t i = 0; i < options->debug_dir_count; i++) {
		uwc_search_path(search, options->debug_dirs[i], "%.*s%s", folder, path, name);
		uwc_search_path(search, NULL, "%s/%s", options->debug_dirs[i], name);
	}
	if (options->recording_dir)
		uwc_search_path(search, NULL, "%s/%s", options->recording_dir, name);
}

static void begin_query(struct uwc_debug_query *query, const char *referrer_path)
{
	query->id = (struct unwcore_module_id){ .size = sizeof(query->id), .path = "" };
	query->live_pid = 0;
	query->has_dwarf = query->has_crc = false;
	query->link[0] = '\0';
	snprintf(query->referrer_path, PATH_MAX, "%s", referrer_path ? referrer_path : "");
}

static void set_build_id(struct uwc_debug_query *query, const uint8_t *id, size_t size)
{
	query->id.build_id = memcpy(query->build_id, id, size);
	query->id.build_id_size = size;
}

void uwc_query_debug_file(struct uwc_debug_query *query, const struct unwcore_module_id *id,
			  const struct uwc_elf *binary, const char *binary_path)
{
	char contents[MAX_LINK_BYTES];
	struct uwc_cursor rest;

	begin_query(query, binary_path);
	query->id = *id;
	if (!binary)
		return;
	if (binary->build_id_size)
		set_build_id(query, binary->build_id, binary->build_id_size);
	query->has_dwarf = uwc_elf_section(binary, ".debug_info");

	const char *name = read_link(binary, ".gnu_debuglink", contents, &rest);

	if (!name)
		return;
	snprintf(query->link, PATH_MAX, "%s", uwc_base_name(name));
	uwc_take(&rest, -(strlen(name) + 1) % 4);
	query->crc = uwc_take_u32(&rest);
	query->has_crc = !rest.failed;
}

static bool adds_anything(const struct uwc_elf *file)
{
	return uwc_elf_section(file, ".debug_info") || uwc_elf_section(file, ".debug_frame") ||
	       uwc_elf_section(file, ".symtab");
}

static struct uwc_file_search begin_search(struct uwc_finder *finder, enum uwc_topic topic,
					   const struct uwc_debug_query *query)
{
	struct uwc_file_search search = uwc_search_begin(finder, topic, &query->id);

	search.live_pid = query->live_pid;
	return search;
}

static void search_disk(struct uwc_file_search *search, const struct uwc_debug_query *query)
{
	char path[PATH_MAX], name[PATH_MAX];

	search->is_unverifiable = true;
	uwc_undeleted_path(search->id.path, path);
	uwc_search_by_id(search, path);
	if (*query->link) {
		search->crc = query->crc;
		search->has_crc = query->has_crc;
		uwc_search_debug_name(search, path, query->referrer_path, query->link);
		search->has_crc = false;
	}
	if (search->id.build_id_size && *path &&
	    snprintf(name, sizeof(name), "%s.debug", uwc_base_name(path)) < PATH_MAX) {
		uwc_search_debug_name(search, path, query->referrer_path, name);
		uwc_search_debug_name(search, path, NULL, uwc_base_name(path));
	}
}

static bool search_pack(struct uwc_file_search *search, const struct uwc_debug_query *query)
{
	search->crc = query->has_crc ? query->crc : 0;
	search->has_crc = query->has_crc;
	uwc_search_pack(search);
	search->has_crc = false;
	return search->best != NULL;
}

int uwc_find_debug(struct uwc_finder *finder, const struct uwc_debug_query *query,
		   struct uwc_elf **file, struct uwc_miss *miss)
{
	struct uwc_file_search search = begin_search(finder, UWC_TOPIC_DEBUG, query);

	if (search_pack(&search, query) || uwc_search_caller(&search))
		return uwc_search_end(&search, file);
	search_disk(&search, query);
	if (!query->has_dwarf)
		uwc_search_servers(&search);
	if (search.best && !adds_anything(search.best)) {
		uwc_elf_close(search.best);
		search.best = NULL;
	}
	miss->has_fetch_failed = search.has_fetch_failed;
	return uwc_search_end(&search, file);
}

/* Such a file is sought beside the very copy of the debug file that is open. */
static bool has_relative_dwz_link(const struct uwc_elf *debug)
{
	char contents[MAX_LINK_BYTES];
	struct uwc_cursor rest;
	const char *name = read_link(debug, ".gnu_debugaltlink", contents, &rest);

	return name && name[0] != '/' && !strstr(name, DWZ_FOLDER);
}

bool uwc_find_debug_size(struct uwc_finder *finder, const struct unwcore_module_id *id,
			 const struct uwc_elf *binary, const char *binary_path, uint64_t *size)
{
	struct uwc_debug_query query;

	uwc_query_debug_file(&query, id, binary, binary_path);

	struct uwc_file_search search = begin_search(finder, UWC_TOPIC_DEBUG, &query);

	search_disk(&search, &query);
	/* The search may find the binary itself. */
	*size = search.best && (!binary || search.best->size != binary->size) ? search.best->size
									      : 0;

	const struct uwc_elf *debug = query.has_dwarf ? binary : search.best;
	bool has_memory =
		!debug || uwc_add_split_mark(finder, id, binary, binary_path, debug, size);

	if (debug && debug != binary && has_relative_dwz_link(debug))
		*size += uwc_mix(finder->scope_number);
	uwc_elf_close(search.best);
	return has_memory && search.error != UNWCORE_E_NO_MEMORY;
}

static void search_dwz_name(struct uwc_file_search *search, const char *debug_path,
			    const char *name)
{
	const struct unwcore_store_options *options = search->options;
	const char *dwz = strstr(name, DWZ_FOLDER);

	if (name[0] == '/')
		uwc_search_target(search, "%s", name);
	else
		uwc_search_beside(search, debug_path, name);
	uwc_search_beside(search, debug_path, uwc_base_name(name));
	if (dwz)
		uwc_search_target(search, UWC_SYSTEM_DEBUG_DIR "%s", dwz);
	if (dwz && options->sysroot && search->may_use_host)
		uwc_search_path(search, NULL, UWC_SYSTEM_DEBUG_DIR "%s", dwz);
	for (uint32_t i = 0; i < options->debug_dir_count; i++) {
		uwc_search_path(search, options->debug_dirs[i], "%s", dwz ? dwz : name);
		uwc_search_path(search, NULL, "%s/%s", options->debug_dirs[i], uwc_base_name(name));
	}
}

void uwc_query_dwz_file(struct uwc_debug_query *query, const struct uwc_elf *debug,
			const char *debug_path)
{
	char contents[MAX_LINK_BYTES];
	struct uwc_cursor rest;
	const char *name = read_link(debug, ".gnu_debugaltlink", contents, &rest);

	begin_query(query, debug_path);
	if (!name || rest.left > UNWCORE_MAX_BUILD_ID)
		return;
	snprintf(query->link, PATH_MAX, "%s", name);
	query->id.path = query->link;
	set_build_id(query, rest.at, rest.left);
}

int uwc_find_dwz(struct uwc_finder *finder, const struct uwc_debug_query *query,
		 struct uwc_elf **file, struct uwc_miss *miss)
{
	struct uwc_file_search search = begin_search(finder, UWC_TOPIC_DWZ, query);

	if (query->id.build_id_size && !uwc_search_pack(&search) && !uwc_search_caller(&search)) {
		uwc_search_by_id(&search, "");
		search_dwz_name(&search, query->referrer_path, query->link);
		if (!search.best)
			uwc_search_servers(&search);
	}
	miss->has_fetch_failed = search.has_fetch_failed;
	return uwc_search_end(&search, file);
}
