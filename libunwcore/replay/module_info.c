/* SPDX-License-Identifier: MIT */
/* Asks the store about each module once. */
#include "replay/module_info.h"

#include <stdlib.h>

#include "elf/build_id.h"
#include "replay/waits/state.h"

/* Returns NULL if out of memory. */
static struct uwc_module_info *copy_info(struct uwc_arena *arena,
					 const struct unwcore_module_info *from)
{
	const char *problem = *from->problem ? from->problem : unwcore_strerror(from->status);
	const char *path = *from->path ? from->path : "[unknown]";
	const char *slash = strrchr(path, '/');
	char hex[UWC_HEX_ID_SIZE];

	uwc_hex_id(from->build_id, from->build_id_size, hex);

	struct uwc_module_info info = {
		.kind = from->kind,
		.path = path,
		.base_name = slash && slash[1] ? slash + 1 : path,
		.build_id = uwc_arena_string(arena, hex, strlen(hex)),
	};

	if (from->status)
		info.problem = uwc_arena_string(arena, problem, strlen(problem));
	if (!info.build_id || (from->status && !info.problem))
		return NULL;
	return uwc_arena_copy(arena, &info, sizeof(info));
}

static int add(struct uwc_module_infos *infos, const void *key,
	       const struct unwcore_module_info *found, struct uwc_module_info **info)
{
	*info = copy_info(&infos->arena, found);
	if (!*info || !UWC_ARRAY_ADD(NULL, infos->all, *info) ||
	    !uwc_map_add(&infos->by_module, (uintptr_t)key, *info))
		return UNWCORE_E_NO_MEMORY;
	(*info)->index = (uint32_t)infos->all.count - 1;
	return 0;
}

int uwc_module_infos_get(struct uwc_module_infos *infos, unwcore_module *module,
			 struct uwc_module_info **info)
{
	*info = uwc_map_find_address(&infos->by_module, module);
	if (*info)
		return 0;

	struct unwcore_module_info found = { .size = sizeof(found), .path = "" };
	int error = module ? unwcore_module_get_info(module, &found) : 0;

	return error < 0 ? error : add(infos, module, &found, info);
}

int uwc_module_infos_get_state(struct uwc_module_infos *infos, uint32_t state,
			       struct uwc_module_info **info)
{
	const char *name = uwc_state_names[state].frame;
	struct unwcore_module_info made_up = { .kind = UNWCORE_MODULE_SPECIAL, .path = name };

	*info = uwc_map_find_address(&infos->by_module, name);
	return *info ? 0 : add(infos, name, &made_up, info);
}

void uwc_module_infos_free(struct uwc_module_infos *infos)
{
	free(infos->all.items);
	uwc_map_clear(&infos->by_module, NULL);
	uwc_arena_clear(&infos->arena);
}
