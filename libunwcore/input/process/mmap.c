/* SPDX-License-Identifier: MIT */
/* Tells from a mapping's name what it holds, and what it replaces. */
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "input/process/tasks.h"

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

static struct uwc_range_entry range_of(const struct uwc_mmap *map)
{
	return (struct uwc_range_entry){
		.start = map->start,
		.end = map->start + UWC_MIN(map->length, UINT64_MAX - map->start),
	};
}

static struct uwc_dso *dso_of(struct uwc_tasks *tasks, struct uwc_dso_key key, const char *path,
			      size_t length)
{
	key.path = uwc_dsos_intern(&tasks->context.dsos, path, length);
	return key.path ? uwc_dsos_get(&tasks->context.dsos, &key) : NULL;
}

static struct uwc_dso *jit_dso(struct uwc_tasks *tasks, int32_t pid)
{
	char path[32];
	int length = snprintf(path, sizeof(path), "/tmp/perf-%d.map", (int)pid);

	return dso_of(tasks, (struct uwc_dso_key){ .kind = UNWCORE_MODULE_JIT, .pid = pid }, path,
		      length);
}

static int announce_jitdump(struct uwc_tasks *tasks, const struct uwc_mmap *map)
{
	struct uwc_dsos *dsos = &tasks->context.dsos;
	struct uwc_dso *dso = jit_dso(tasks, map->task.pid);
	struct uwc_string *path = uwc_dsos_intern(dsos, map->name, map->name_length);

	if (!dso || !path)
		return UNWCORE_E_NO_MEMORY;
	if (dso->jitdump != path && dso->module)
		dsos->generation++;
	dso->jitdump = path;
	return 0;
}

static bool is_inside_jit(const struct uwc_maps *maps, struct uwc_range_entry entry)
{
	const struct uwc_range_entry *code =
		uwc_ranges_find(maps->layers[UWC_LAYER_JIT], entry.start, entry.end);

	return code && code->start <= entry.start && code->end >= entry.end;
}

static int map_anonymous(struct uwc_tasks *tasks, struct uwc_maps *maps, const struct uwc_mmap *map)
{
	struct uwc_range_entry entry = range_of(map);
	unsigned clear = UWC_LAYER_BIT(UWC_LAYER_FILES);
	unsigned put = UWC_LAYER_BIT(UWC_LAYER_DATA);

	/*
	 * JIT code outlives a change to writable: compilers make a page so while they patch it, and
	 * its functions are still callers meanwhile. An executable stack is no code.
	 */
	if (map->executable && !name_starts(map, "[stack")) {
		entry.dso = jit_dso(tasks, map->task.pid);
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

static int map_code(struct uwc_tasks *tasks, struct uwc_maps *maps, const struct uwc_mmap *map)
{
	struct uwc_range_entry entry = range_of(map);
	struct uwc_dso_key key = { .build_id = map->build_id };
	bool injected = is_numbered(map, "jitted-", ".so");

	if (name_starts(map, "[")) {
		bool is_vdso = name_starts(map, "[vdso");

		/* A 64-bit task gets these far higher. */
		if (entry.end <= FOUR_GIB && (is_vdso || name_starts(map, "[sigpage]")))
			maps->is_32_bit = true;
		key.kind = is_vdso ? UNWCORE_MODULE_VDSO : UNWCORE_MODULE_SPECIAL;
		key.is_32_bit_vdso = is_vdso && entry.end <= FOUR_GIB;
		entry.to_offset = -map->start; /* the recorded offset is junk */
	} else {
		key.inode = map->inode;
		key.inode_generation = map->inode_generation;
		entry.to_offset = map->file_off - map->start;
	}
	entry.dso = dso_of(tasks, key, map->name, map->name_length);
	if (!entry.dso)
		return UNWCORE_E_NO_MEMORY;
	return uwc_maps_change(&tasks->context, maps, entry, injected ? 0 : UWC_ALL_LAYERS,
			       UWC_LAYER_BIT(injected ? UWC_LAYER_INJECTED : UWC_LAYER_FILES));
}

int uwc_tasks_mmap(struct uwc_tasks *tasks, const struct uwc_mmap *map)
{
	struct uwc_range_entry range = range_of(map);
	struct uwc_thread *thread;
	int error = uwc_tasks_thread(tasks, map->task, &thread);

	if (error || range.start == range.end)
		return error;

	struct uwc_maps *maps = &thread->process->maps;

	if (is_anonymous(map))
		return map_anonymous(tasks, maps, map);
	if (is_numbered(map, "jit-", ".dump"))
		error = announce_jitdump(tasks, map);
	else if (map->executable)
		return map_code(tasks, maps, map);
	return error ? error : uwc_maps_change(&tasks->context, maps, range, UWC_ALL_LAYERS, 0);
}

int uwc_tasks_kernel_mmap(struct uwc_tasks *tasks, const struct uwc_mmap *map)
{
	struct uwc_range_entry entry = range_of(map);
	struct uwc_dso_key key = { .kind = UNWCORE_MODULE_KERNEL,
				   .anchor_addr = map->start,
				   .build_id = map->build_id };
	size_t length = map->name_length;
	unsigned layer = UWC_LAYER_BIT(UWC_LAYER_FILES);

	if (entry.start == entry.end)
		return 0;
	if (!map->executable)
		return uwc_maps_change(&tasks->context, &tasks->kernel, entry, layer, 0);
	/* The kernel's name ends in that of a symbol, whose address stands in for the offset. */
	if (name_starts(map, UWC_KERNEL_PATH)) {
		length = strlen(UWC_KERNEL_PATH);
		tasks->context.dsos.provenance.kernel_is_64_bit |= map->start >= FOUR_GIB;
	}
	if (length < map->name_length) {
		key.anchor_addr = map->file_off;
		key.anchor = uwc_dsos_intern(&tasks->context.dsos, map->name + length,
					     map->name_length - length);
		if (!key.anchor)
			return UNWCORE_E_NO_MEMORY;
	}
	entry.dso = dso_of(tasks, key, map->name, length);
	if (!entry.dso)
		return UNWCORE_E_NO_MEMORY;
	return uwc_maps_change(&tasks->context, &tasks->kernel, entry, 0, layer);
}
