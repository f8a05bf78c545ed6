/* SPDX-License-Identifier: MIT */
/* Tells from a mapping's name what it holds, and what it replaces. */
#include "input/process/mmap.h"

#include <string.h>

#include "input/process/jit.h"

#define FOUR_GIB (UINT64_C(1) << 32)

static bool starts_with(const char *text, size_t length, const char *prefix)
{
	return length >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

static bool name_starts(const struct uwc_mmap *map, const char *prefix)
{
	return starts_with(map->name, map->name_length, prefix);
}

/* Whether the last part of the path is PREFIX, digits and dashes, and SUFFIX. */
static bool is_numbered(const struct uwc_mmap *map, const char *prefix, const char *suffix)
{
	const char *end = map->name + map->name_length;
	const char *slash = memrchr(map->name, '/', map->name_length);
	const char *at = slash ? slash + 1 : map->name;

	if (!starts_with(at, end - at, prefix))
		return false;
	for (at += strlen(prefix); at < end && (*at == '-' || (*at >= '0' && *at <= '9'));)
		at++;
	return (size_t)(end - at) == strlen(suffix) && starts_with(at, end - at, suffix);
}

static bool is_anonymous(const struct uwc_mmap *map)
{
	return map->name_length == 0 || name_starts(map, "//anon") || name_starts(map, "[anon") ||
	       name_starts(map, "[heap]") || name_starts(map, "[stack") ||
	       name_starts(map, "/dev/zero") || name_starts(map, "/anon_hugepage") ||
	       name_starts(map, "/SYSV") || name_starts(map, "/dev/ashmem") ||
	       (name_starts(map, "/memfd:") && !map->build_id.size);
}

static struct uwc_dso *dso_of(struct uwc_tasks *tasks, struct uwc_dso_key key, const char *path,
			      size_t length)
{
	key.path = uwc_dsos_intern(&tasks->context.dsos, path, length);
	return key.path ? uwc_dsos_get(&tasks->context.dsos, &key) : NULL;
}

static bool is_inside_jit(const struct uwc_maps *maps, struct uwc_range_entry entry)
{
	const struct uwc_range_entry *code =
		uwc_ranges_find(maps->layers[UWC_LAYER_JIT], entry.start, entry.end);

	return code && code->start <= entry.start && code->end >= entry.end;
}

static int map_anonymous(struct uwc_tasks *tasks, struct uwc_process *process,
			 const struct uwc_mmap *map)
{
	struct uwc_range_entry entry = uwc_mmap_range(map);
	struct uwc_maps *maps = &process->maps;
	unsigned clear = UWC_LAYER_BIT(UWC_LAYER_FILES);
	unsigned put = UWC_LAYER_BIT(UWC_LAYER_DATA);

	/*
	 * JIT code outlives a change to writable: compilers make a page so while they patch it, and
	 * its functions are still callers meanwhile. An executable stack is no code.
	 */
	if (map->executable && !name_starts(map, "[stack")) {
		entry.dso = uwc_jit_dso_for(tasks, process,
					    (struct uwc_range){ entry.start, entry.end });
		if (!entry.dso)
			return UNWCORE_E_NO_MEMORY;
		put = UWC_LAYER_BIT(UWC_LAYER_JIT);
		clear |= UWC_LAYER_BIT(UWC_LAYER_DATA);
	} else if (map->inaccessible) {
		put = 0;
		clear |= UWC_LAYER_BIT(UWC_LAYER_DATA) | UWC_LAYER_BIT(UWC_LAYER_JIT);
	} else if (is_inside_jit(maps, entry)) {
		put = 0;
	}
	return uwc_maps_change(&tasks->context, maps, entry, clear, put);
}

/* Such as [vdso], which the kernel makes. */
static int map_special(struct uwc_tasks *tasks, struct uwc_maps *maps, const struct uwc_mmap *map)
{
	struct uwc_range_entry entry = uwc_mmap_range(map);
	bool is_vdso = name_starts(map, "[vdso");
	struct uwc_dso_key key = { .build_id = map->build_id,
				   .kind = is_vdso ? UNWCORE_MODULE_VDSO : UNWCORE_MODULE_SPECIAL,
				   .is_32_bit_vdso = is_vdso && entry.end <= FOUR_GIB };

	/* A 64-bit task gets these far higher. */
	if (entry.end <= FOUR_GIB && (is_vdso || name_starts(map, "[sigpage]")))
		maps->is_32_bit = true;
	entry.to_offset = -map->start; /* the recorded offset is junk */
	entry.dso = dso_of(tasks, key, map->name, map->name_length);
	if (!entry.dso)
		return UNWCORE_E_NO_MEMORY;
	return uwc_maps_change(&tasks->context, maps, entry, UWC_ALL_LAYERS,
			       UWC_LAYER_BIT(UWC_LAYER_FILES));
}

static void note_file(struct uwc_process *process, const struct uwc_mmap *map,
		      struct uwc_range_entry entry)
{
	struct uwc_maps *maps = &process->maps;
	bool is_deleted = uwc_mmap_name_ends(map, " (deleted)");

	if (!maps->has_file && !uwc_mmap_is_named_so(map))
		maps->program = entry;
	if (!maps->has_file || is_deleted > maps->has_deleted_file)
		process->knows_live_pid = false;
	maps->has_file = true;
	maps->has_deleted_file |= is_deleted;
}

static int map_file(struct uwc_tasks *tasks, struct uwc_process *process,
		    const struct uwc_mmap *map, const struct uwc_dso_key *file)
{
	struct uwc_range_entry entry = uwc_mmap_range(map);
	struct uwc_maps *maps = &process->maps;

	entry.to_offset = map->file_off - map->start;
	entry.dso = uwc_dsos_get(&tasks->context.dsos, file);
	if (!entry.dso)
		return UNWCORE_E_NO_MEMORY;
	if (is_numbered(map, "jitted-", ".so"))
		return uwc_maps_change(&tasks->context, maps, entry, 0,
				       UWC_LAYER_BIT(UWC_LAYER_INJECTED));
	note_file(process, map, entry);

	int error = uwc_look_into_file(tasks, process, map, &entry);

	if (error)
		return error;
	/* .NET's precompiled code has frame pointers and names in the perf map, like its JIT code.
	 */
	if (!entry.dso)
		return map_anonymous(tasks, process, map);
	return uwc_maps_change(&tasks->context, maps, entry, UWC_ALL_LAYERS,
			       UWC_LAYER_BIT(UWC_LAYER_FILES));
}

static int apply(struct uwc_tasks *tasks, struct uwc_process *process, const struct uwc_mmap *map,
		 const struct uwc_dso_key *file)
{
	struct uwc_maps *maps = &process->maps;
	int error = 0;

	if (!file->path)
		return map_anonymous(tasks, process, map);
	if (is_numbered(map, "jit-", ".dump"))
		error = uwc_jit_announce_dump(tasks, process, file->path);
	else if (map->executable && name_starts(map, "["))
		return map_special(tasks, maps, map);
	else if (map->executable)
		return map_file(tasks, process, map, file);
	if (error)
		return error;
	return uwc_maps_change(&tasks->context, maps, uwc_mmap_range(map), UWC_ALL_LAYERS, 0);
}

int uwc_tasks_mmap(struct uwc_tasks *tasks, const struct uwc_mmap *map)
{
	struct uwc_range_entry range = uwc_mmap_range(map);
	struct uwc_dso_key file = { .inode = map->inode,
				    .inode_generation = map->inode_generation,
				    .build_id = map->build_id };
	struct uwc_thread *thread;
	int error = uwc_tasks_thread(tasks, map->task, &thread);

	if (error || range.start == range.end)
		return error;
	if (!is_anonymous(map) &&
	    !(file.path = uwc_dsos_intern(&tasks->context.dsos, map->name, map->name_length)))
		return UNWCORE_E_NO_MEMORY;
	/* These lie over other mappings, and replace nothing. */
	if (is_numbered(map, "jitted-", ".so") && map->executable)
		return apply(tasks, thread->process, map, &file);
	error = uwc_moved_text_note(tasks, thread->process, map, &file);
	if (!error)
		error = apply(tasks, thread->process, map, &file);
	return error ? error : uwc_moved_text_restore(tasks, thread->process, map, &file);
}

int uwc_tasks_kernel_mmap(struct uwc_tasks *tasks, const struct uwc_mmap *map)
{
	struct uwc_range_entry entry = uwc_mmap_range(map);
	struct uwc_dso_key key = { .kind = UNWCORE_MODULE_KERNEL,
				   .anchor_addr = map->start,
				   .kernel_end = map->is_ksymbol ? entry.end : 0,
				   .build_id = map->build_id,
				   .is_ksymbol = map->is_ksymbol };
	size_t length = map->name_length;
	unsigned layer = UWC_LAYER_BIT(UWC_LAYER_FILES);

	if (entry.start == entry.end)
		return 0;
	if (!map->executable)
		return uwc_maps_change(&tasks->context, &tasks->kernel, entry, layer, 0);
	/* The kernel's name ends in that of a symbol, whose address stands in for the offset. */
	if (name_starts(map, UWC_KERNEL_PATH)) {
		length = strlen(UWC_KERNEL_PATH);
		tasks->context.dsos.provenance.kernel_id = map->build_id;
		tasks->context.dsos.provenance.kernel_is_64_bit |= map->start >= FOUR_GIB;
	}
	if (length < map->name_length) {
		key.anchor_addr = map->file_off;
		key.kernel_end = entry.end;
		key.anchor = uwc_dsos_intern(&tasks->context.dsos, map->name + length,
					     map->name_length - length);
		if (!key.anchor)
			return UNWCORE_E_NO_MEMORY;
	}
	entry.dso = dso_of(tasks, key, map->name, length);
	if (!entry.dso)
		return UNWCORE_E_NO_MEMORY;
	if (key.anchor && tasks->context.dsos.provenance.measures_kernel)
		tasks->context.dsos.measured_kernel = entry.dso;
	return uwc_maps_change(&tasks->context, &tasks->kernel, entry, 0, layer);
}
