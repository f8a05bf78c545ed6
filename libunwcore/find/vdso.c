/* SPDX-License-Identifier: MIT */
/* The vdso, which has no file: perf's cached copy, or the image in this process. */
#include <dirent.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>

#include "base/io.h"
#include "find/search.h"

static void offer_own_vdso(struct uwc_file_search *search)
{
	const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	struct uwc_elf *file = NULL;

	if (!header || !header->e_shoff)
		return;

	/* The kernel maps the whole file, which ends with its section headers. */
	size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	void *copy = malloc(size);
	int error = copy ? uwc_elf_from_heap(memcpy(copy, header, size), size, &file)
			 : UNWCORE_E_NO_MEMORY;

	uwc_search_offer(search, error, file, "this machine's vdso");
}

/* The 32-bit images that the caches hold. */
struct compat_vdsos {
	struct uwc_elf *first;
	bool has_several;
};

static void count_image(struct compat_vdsos *seen, const char *root, const char *path)
{
	char resolved[PATH_MAX];
	struct uwc_elf *file;
	int fd = uwc_resolve_path(root, path, resolved) ? uwc_open_regular(resolved) : -1;

	if (fd < 0 || uwc_elf_from_fd(fd, resolved, &file) != 0)
		return;
	if (gelf_getclass(file->elf) == ELFCLASS32 && !seen->first) {
		seen->first = file;
		return;
	}
	if (gelf_getclass(file->elf) == ELFCLASS32)
		seen->has_several |=
			!uwc_elf_has_id(seen->first, file->build_id, file->build_id_size);
	uwc_elf_close(file);
}

/* Counts the files named "vdso" that are `depth` folders below `folder`. */
static void count_below(struct compat_vdsos *seen, const char *root, const char *folder,
			unsigned depth)
{
	char path[PATH_MAX];
	DIR *stream;

	if (depth == 0) {
		if (snprintf(path, sizeof(path), "%s/vdso", folder) < PATH_MAX)
			count_image(seen, root, path);
		return;
	}
	stream = uwc_resolve_path(root, folder, path) ? opendir(path) : NULL;
	if (!stream)
		return;
	for (const struct dirent *found; (found = readdir(stream));)
		if (found->d_name[0] != '.' &&
		    snprintf(path, sizeof(path), "%s/%s", folder, found->d_name) < PATH_MAX)
			count_below(seen, root, path, depth - 1);
	closedir(stream);
}

static void count_cache(struct compat_vdsos *seen, const char *root, const char *cache)
{
	char folder[PATH_MAX];

	if (snprintf(folder, sizeof(folder), "%s/.build-id", cache) < PATH_MAX)
		count_below(seen, root, folder, 2);
	if (snprintf(folder, sizeof(folder), "%s/[vdso32]", cache) < PATH_MAX)
		count_below(seen, root, folder, 1);
}

/* perf may record no id for a 32-bit task's vdso. A lone one in the cache is taken for it. */
static void offer_lone_compat_vdso(struct uwc_file_search *search)
{
	const struct unwcore_store_options *options = search->options;
	struct compat_vdsos seen = { 0 };

	if (options->sysroot)
		count_cache(&seen, options->sysroot, "/.debug");
	if (options->buildid_dir && !seen.first)
		count_cache(&seen, NULL, options->buildid_dir);
	if (seen.has_several) {
		uwc_elf_close(seen.first);
		uwc_search_refuse(search, UNWCORE_E_NOT_FOUND,
				  "no build-id was recorded, and the cache has several images");
	} else if (seen.first) {
		uwc_search_offer(search, 0, seen.first, seen.first->path);
	}
}

void uwc_search_vdso(struct uwc_file_search *search)
{
	const struct unwcore_module_id *id = &search->id;
	/* [vdso32] and [vdsox32] are images for other instruction sets than this process's. */
	bool may_be_ours = id->build_id_size || !*id->path || strcmp(id->path, "[vdso]") == 0;

	uwc_search_by_id(search, id->path);
	if (!search->best && may_be_ours && search->may_use_host)
		offer_own_vdso(search);
	if (!id->build_id_size && strcmp(id->path, "[vdso32]") == 0)
		offer_lone_compat_vdso(search);
}
