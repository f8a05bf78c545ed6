/* SPDX-License-Identifier: MIT */
/* The vdso, which has no file: perf's cached copy, or the image in this process. */
#include <dirent.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "arch/arch.h"
#include "base/array.h"
#include "base/io.h"
#include "base/path.h"
#include "find/search.h"

#define MAX_NOTE_BYTES 512

static int open_own_vdso(struct uwc_elf **file)
{
	const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);

	if (!header || !header->e_shoff)
		return UNWCORE_E_NOT_FOUND;

	/* The kernel maps the whole file, which ends with its section headers. */
	size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	void *copy = malloc(size);

	return copy ? uwc_elf_from_heap(memcpy(copy, header, size), size, NULL, file)
		    : UNWCORE_E_NO_MEMORY;
}

static void offer_own_vdso(struct uwc_file_search *search)
{
	struct uwc_elf *file = NULL;
	int error = open_own_vdso(&file);

	if (error != UNWCORE_E_NOT_FOUND)
		uwc_search_offer(search, error, file, "this machine's vdso");
}

/* The images in the caches that may be the one that was mapped. */
struct cached_vdsos {
	const char *folder;  /* in which perf files them */
	const char *machine; /* of the kernel; or NULL for the images of its 32-bit tasks */
	const char *release; /* that an image has to be of, or NULL */
	const struct uwc_elf *excluded;
	struct uwc_elf *first;
	bool has_several;
	bool is_exhausted; /* memory or descriptors ran out, so the count may be too low */
};

static bool is_for_machine(const struct uwc_elf *file, const char *machine)
{
	uint8_t word_size = gelf_getclass(file->elf) == ELFCLASS32 ? 4 : 8;

	if (!machine)
		return word_size == 4;

	const struct uwc_arch *native = uwc_arch_by_machine(machine);

	return native && native == uwc_arch_by_elf(file->header.e_machine, word_size);
}

/* A note has the kernel's version. Distributions write 0 for its third part in their releases. */
static bool is_of_release(const struct uwc_elf *file, const char *release)
{
	/* The sizes of its name and its value, its type, and its name. */
	static const uint8_t head[20] = "\6\0\0\0\4\0\0\0\0\0\0\0Linux";
	unsigned long parts[3] = { 0 };
	uint8_t notes[MAX_NOTE_BYTES];
	GElf_Phdr segment;

	if (!uwc_elf_segment(file, PT_NOTE, &segment))
		return false;

	size_t size = uwc_elf_read(file, segment.p_offset, notes, sizeof(notes));
	const uint8_t *note = size > 4 ? memmem(notes, size - 4, head, sizeof(head)) : NULL;
	const uint8_t *version = note ? note + sizeof(head) : NULL;
	char *next;

	for (size_t i = 0; i < UWC_COUNT(parts); i++, release = next + (*next == '.'))
		parts[i] = strtoul(release, &next, 10);
	return version && version[2] == parts[0] && version[1] == parts[1] &&
	       (!parts[2] || version[0] == UWC_MIN(parts[2], UINT8_MAX));
}

static bool is_same_image(const struct uwc_elf *file, const struct uwc_elf *other)
{
	return other && uwc_elf_has_id(other, file->build_id, file->build_id_size);
}

static void count_image(struct cached_vdsos *seen, const char *root, const char *path)
{
	char resolved[PATH_MAX];
	struct uwc_elf *file;
	int fd = uwc_resolve_path(root, path, resolved) ? uwc_open_regular(resolved) : -1;
	int error = fd >= 0 ? uwc_elf_from_fd(fd, resolved, &file) : UNWCORE_E_NOT_FOUND;

	seen->is_exhausted |= fd < 0 ? uwc_is_exhaustion(errno) : error == UNWCORE_E_NO_MEMORY;
	if (error)
		return;

	bool fits = is_for_machine(file, seen->machine) && !is_same_image(file, seen->excluded) &&
		    (!seen->release || is_of_release(file, seen->release));

	if (fits && !seen->first) {
		seen->first = file;
		return;
	}
	seen->has_several |= fits && !is_same_image(file, seen->first);
	uwc_elf_close(file);
}

/* Counts the files named "vdso" that are `depth` folders below `folder`. */
static void count_below(struct cached_vdsos *seen, const char *root, const char *folder,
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
	if (!stream) {
		seen->is_exhausted |= uwc_is_exhaustion(errno);
		return;
	}
	for (const struct dirent *found; (found = readdir(stream));)
		if (found->d_name[0] != '.' && uwc_join_path(path, folder, found->d_name))
			count_below(seen, root, path, depth - 1);
	closedir(stream);
}

static void count_cache(struct cached_vdsos *seen, const char *root, const char *cache)
{
	char folder[PATH_MAX];

	if (snprintf(folder, sizeof(folder), "%s/.build-id", cache) < PATH_MAX)
		count_below(seen, root, folder, 2);
	if (uwc_join_path(folder, cache, seen->folder))
		count_below(seen, root, folder, 1);
}

/* perf may record no id for a 32-bit task's vdso. A lone one in the cache is taken for it. */
static void offer_lone_compat_vdso(struct uwc_file_search *search)
{
	const struct unwcore_store_options *options = search->options;
	struct cached_vdsos seen = { .folder = "[vdso32]" };

	if (options->sysroot)
		count_cache(&seen, options->sysroot, "/.debug");
	if (options->buildid_dir && !seen.first)
		count_cache(&seen, NULL, options->buildid_dir);
	if (seen.is_exhausted) {
		uwc_elf_close(seen.first);
		uwc_search_refuse(search, UNWCORE_E_NO_MEMORY, "cannot read the cache of vdsos");
	} else if (seen.has_several) {
		uwc_elf_close(seen.first);
		uwc_search_refuse(search, UNWCORE_E_NOT_FOUND,
				  "no build-id was recorded, and the cache has several images");
	} else if (seen.first) {
		uwc_search_offer(search, 0, seen.first, seen.first->path);
	}
}

static bool is_in_cache(const char *cache, const char *hex)
{
	char path[PATH_MAX];

	return snprintf(path, sizeof(path), "%s/[kernel.kallsyms]/%s", cache, hex) < PATH_MAX &&
	       access(path, F_OK) == 0;
}

/* perf caches the kallsyms of each kernel that it records on. */
static bool has_only_other_kernels(const char *cache, const struct uwc_recorded_kernel *kernel)
{
	char hex[UWC_HEX_ID_SIZE];

	uwc_hex_id(kernel->build_id, kernel->build_id_size, hex);
	return is_in_cache(cache, "") && !is_in_cache(cache, hex);
}

/* These caches may hold the images of many kernels, and most likely that of this one. */
static void count_by_version(struct cached_vdsos *seen, const struct unwcore_store_options *options,
			     const struct uwc_recorded_kernel *kernel)
{
	struct uwc_elf *own = NULL;

	open_own_vdso(&own);
	*seen = (struct cached_vdsos){ "[vdso]", kernel->machine, kernel->release,
				       .excluded = own };
	if (options->sysroot)
		count_cache(seen, options->sysroot, "/.debug");
	if (options->recording_dir) {
		count_cache(seen, options->recording_dir, "/.debug");
		count_cache(seen, options->recording_dir, "");
	}
	if (options->buildid_dir && !seen->first &&
	    !has_only_other_kernels(options->buildid_dir, kernel))
		count_cache(seen, NULL, options->buildid_dir);
	uwc_elf_close(own);
}

int uwc_find_cached_vdso(struct uwc_finder *finder, const struct uwc_recorded_kernel *kernel,
			 char *path)
{
	const struct unwcore_store_options *options = finder->options;
	struct cached_vdsos seen = { .folder = "[vdso]", .machine = kernel->machine };
	struct uwc_host_question question = { .topic = UWC_TOPIC_VDSO,
					      .numbers = { kernel->may_be_ours } };
	const struct uwc_answer *packed = uwc_recall(finder, question);

	if (uwc_answer_path(finder, packed, path))
		count_image(&seen, NULL, path);
	/* A sysroot is the recorded machine's, so its only image needs no more proof. */
	if (!seen.first && options->sysroot && !uwc_is_host_root(options->sysroot))
		count_cache(&seen, options->sysroot, "/.debug");
	if (!seen.is_exhausted && !kernel->may_be_ours && (!seen.first || seen.has_several)) {
		uwc_elf_close(seen.first);
		count_by_version(&seen, options, kernel);
	}

	bool found = seen.first && !seen.has_several;

	if (found) {
		snprintf(path, PATH_MAX, "%s", seen.first->path);
		uwc_tell(finder, question, (struct uwc_finding){ .elf = seen.first });
	}
	uwc_elf_close(seen.first);
	return seen.is_exhausted ? UNWCORE_E_NO_MEMORY : found;
}

void uwc_search_vdso(struct uwc_file_search *search)
{
	const struct unwcore_module_id *id = &search->id;
	/* [vdso32] and [vdsox32] are images for other instruction sets than this process's. */
	bool may_be_ours = id->build_id_size || !*id->path || strcmp(id->path, "[vdso]") == 0;

	uwc_search_by_id(search, id->path);
	if (!search->best && may_be_ours && !id->anchor && search->may_use_host)
		offer_own_vdso(search);
	if (!id->build_id_size && strcmp(id->path, "[vdso32]") == 0)
		offer_lone_compat_vdso(search);
}
