/* SPDX-License-Identifier: MIT */
/*
 * Where distributions and kernel builds leave vmlinux and the modules. A pipe or a library's caller
 * may not give the kernel's release, so every release's file is tried, and the build-id decides.
 */
#include "find/kernel.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/io.h"
#include "base/path.h"
#include "base/strings.h"
#include "find/compressed.h"
#include "find/search.h"

#define MAX_DECOMPRESSED_BYTES (UINT32_C(2) << 30)
#define MODULES "/lib/modules/"

bool uwc_is_kernel_proper(const struct unwcore_module_id *id)
{
	return (id->anchor && *id->anchor) || !*id->path || uwc_starts_with(id->path, "[kernel") ||
	       (strstr(id->path, "vmlinux") && !strstr(id->path, ".ko"));
}

/* A compressed file is offered from memory, in place of its descriptor. */
static bool admits_or_decompresses(struct uwc_file_search *search, int fd, const char *path)
{
	uwc_decompressed bytes = { 0 };
	struct uwc_elf *file = NULL;

	if (!uwc_is_compressed_file(fd))
		return true;

	int error = uwc_decompress_file(fd, MAX_DECOMPRESSED_BYTES, &bytes);

	if (error && error != UNWCORE_E_NO_MEMORY)
		uwc_log(search->options, UNWCORE_LOG_WARNING, "%s: cannot decompress it: %s", path,
			unwcore_strerror(error));
	if (error)
		free(bytes.items);
	else
		error = uwc_elf_from_heap(bytes.items, bytes.count, path, &file);
	uwc_search_offer(search, error, file, path);
	return false;
}

/*
 * The compressed modules that a distribution installs have only the symbols that kallsyms has too,
 * and decompressing one can take longer than a whole replay.
 */
static bool admits_installed(struct uwc_file_search *search, int fd, const char *path)
{
	if (uwc_is_compressed_file(fd) && !search->options->sysroot &&
	    uwc_has_own_kallsyms(search->finder, &search->id))
		return false;
	return admits_or_decompresses(search, fd, path);
}

/* Tries FOLDER/ENTRY`rest` for each entry that starts with `prefix`. */
static void search_entries(struct uwc_file_search *search, struct uwc_tree tree, const char *folder,
			   const char *prefix, const char *rest)
{
	char path[PATH_MAX], resolved[PATH_MAX];

	if (uwc_search_is_settled(search) ||
	    snprintf(path, sizeof(path), "%s%s", tree.top, folder) >= PATH_MAX ||
	    !uwc_resolve_path(tree.root, path, resolved))
		return;

	DIR *entries = opendir(resolved);

	if (!entries) {
		if (uwc_warn_if_exhausted(search->options, errno, resolved))
			uwc_search_refuse(search, UNWCORE_E_NO_MEMORY, "cannot list %s", resolved);
		return;
	}
	/* NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this thread's own */
	for (const struct dirent *entry; (entry = readdir(entries));)
		if (entry->d_name[0] != '.' && uwc_starts_with(entry->d_name, prefix))
			uwc_search_path(search, tree.root, "%s/%s%s", path, entry->d_name, rest);
	closedir(entries);
}

static void search_vmlinux(struct uwc_file_search *search, struct uwc_tree tree)
{
	static const char *const tops[] = { UWC_SYSTEM_DEBUG_DIR, "" };
	static const char *const places[][3] = {
		{ "/boot", "vmlinux", "" },
		{ "/lib/modules", "", "/vmlinux" },
		{ "/lib/modules", "", "/build/vmlinux" },
		{ "/usr/lib/modules", "", "/vmlinux" },
		{ "/usr/lib/modules", "", "/vmlinux.debug" },
		{ "/usr/lib/modules", "", "/build/vmlinux" },
		{ "/", "vmlinux", "" },
	};
	char folder[PATH_MAX];

	for (size_t top = 0; top < UWC_COUNT(tops); top++) {
		for (size_t i = 0; i < UWC_COUNT(places); i++) {
			snprintf(folder, sizeof(folder), "%s%s", tops[top], places[i][0]);
			search_entries(search, tree, folder, places[i][1], places[i][2]);
		}
	}
}

/* `name` is a module's path up to its ".ko". */
static void search_forms(struct uwc_file_search *search, const char *root, const char *folder,
			 const char *name)
{
	static const char *const suffixes[] = { "", ".debug", ".xz", ".zst", ".gz" };

	for (size_t i = 0; i < UWC_COUNT(suffixes); i++)
		uwc_search_path(search, root, "%s%s.ko%s", folder, name, suffixes[i]);
}

/* A module is recorded as "[xfs]", or as /lib/modules/RELEASE/kernel/fs/xfs/xfs.ko.xz. */
static void search_module(struct uwc_file_search *search, struct uwc_tree tree)
{
	const char *path = search->id.path + (search->id.path[0] == '[');
	const char *base = uwc_base_name(path), *root = *tree.top ? tree.top : tree.root;
	char name[PATH_MAX], folder[PATH_MAX];

	if (snprintf(name, sizeof(name), "%.*s", (int)(base - path + strcspn(base, ".]")), path) >=
		    PATH_MAX ||
	    snprintf(folder, sizeof(folder), "%s/", tree.top) >= PATH_MAX)
		return;
	if (root)
		search_forms(search, tree.root, folder, uwc_base_name(name));
	if (name[0] != '/')
		return;

	const char *installed = strstr(name, MODULES);
	const char *in_build = installed ? strstr(installed, "/kernel/") : NULL;

	search_forms(search, root, UWC_SYSTEM_DEBUG_DIR, installed ? installed : name);
	search_forms(search, root, UWC_SYSTEM_DEBUG_DIR "/usr", installed ? installed : name);
	if (in_build) {
		int release_end = (int)(in_build - name);

		in_build += strlen("/kernel");
		uwc_search_path(search, root, "%.*s/build%s.ko", release_end, name, in_build);
		if (*tree.top)
			uwc_search_path(search, root, "%s.ko", in_build);
	}
	search_forms(search, root, "", name);
}

static void search_tree(struct uwc_file_search *search, struct uwc_tree tree)
{
	if (uwc_is_kernel_proper(&search->id))
		search_vmlinux(search, tree);
	else
		search_module(search, tree);
}

static void search_disk(struct uwc_file_search *search)
{
	const struct unwcore_store_options *options = search->options;
	const char *vmlinux = options->vmlinux;
	char build_tree[PATH_MAX];

	search->admits = admits_or_decompresses;
	for (uint32_t i = 0; i < options->debug_dir_count; i++)
		search_tree(search, (struct uwc_tree){ NULL, options->debug_dirs[i] });
	if (options->recording_dir)
		search_tree(search, (struct uwc_tree){ NULL, options->recording_dir });
	if (vmlinux && !uwc_is_kernel_proper(&search->id) &&
	    snprintf(build_tree, PATH_MAX, "%.*s.", (int)(uwc_base_name(vmlinux) - vmlinux),
		     vmlinux) < PATH_MAX)
		search_module(search, (struct uwc_tree){ NULL, build_tree });
	search->admits = admits_installed;
	uwc_search_by_id(search, search->id.path);
	if (options->sysroot)
		search_tree(search, (struct uwc_tree){ options->sysroot, "" });
	/* The build-id makes it safe for the host to lend its files, even with a sysroot. */
	if (search->may_use_host && !uwc_is_host_root(options->sysroot))
		search_tree(search, (struct uwc_tree){ NULL, "" });
}

static void search_named_vmlinux(struct uwc_file_search *search)
{
	const char *path = search->options->vmlinux;

	search->admits = admits_or_decompresses;
	uwc_search_path(search, NULL, "%s", path);
	if (search->best && !search->id.build_id_size)
		uwc_log(search->options, UNWCORE_LOG_WARNING,
			"%s: the recording has no build-id for the kernel, so this may be another build",
			path);
	else if (!search->best && !search->error)
		uwc_log(search->options, UNWCORE_LOG_WARNING, "%s: there is no such file", path);
	else if (!search->best && search->error != UNWCORE_E_NO_MEMORY)
		uwc_log(search->options, UNWCORE_LOG_WARNING,
			"%s, so it is not used for the kernel", search->problem);
}

/* An image serves whether the caller thinks of it as a debug file or as the binary. */
static bool search_caller(struct uwc_file_search *search)
{
	if (uwc_search_caller(search))
		return true;
	search->role = UNWCORE_ROLE_BINARY;

	bool has_ended = uwc_search_caller(search);

	search->role = UNWCORE_ROLE_DEBUG;
	return has_ended;
}

int uwc_find_kernel_image(struct uwc_finder *finder, const struct unwcore_module_id *id,
			  struct uwc_elf **file, struct uwc_miss *miss)
{
	struct uwc_file_search search = uwc_search_begin(finder, UWC_TOPIC_KERNEL_IMAGE, id);
	bool is_named = finder->options->vmlinux && uwc_is_kernel_proper(id);
	uint8_t running[UNWCORE_MAX_BUILD_ID];

	if (!id->build_id_size) {
		search.id.build_id_size = uwc_running_build_id(finder, id, running);
		search.id.build_id = running;
	}
	if ((!is_named && uwc_search_pack(&search)) || search_caller(&search))
		return uwc_search_end(&search, file);
	if (is_named)
		search_named_vmlinux(&search);
	if (search.id.build_id_size) {
		search_disk(&search);
		uwc_search_servers(&search);
	}
	miss->has_fetch_failed = search.has_fetch_failed;
	if (search.best && !uwc_elf_section(search.best, ".debug_info") &&
	    uwc_has_own_kallsyms(finder, id)) {
		uwc_elf_close(search.best);
		search.best = NULL;
	}
	return uwc_search_end(&search, file);
}
