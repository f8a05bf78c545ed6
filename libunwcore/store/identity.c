/* SPDX-License-Identifier: MIT */
/* One module for each identity, grouped by build-id. */
#include "base/sized.h"
#include "store/store.h"

static bool same_text(const char *left, const char *right)
{
	return left && right ? strcmp(left, right) == 0 : left == right;
}

/* For two identities of one link. */
static bool same_identity(const struct unwcore_module_id *left,
			  const struct unwcore_module_id *right)
{
	return left->kind == right->kind && left->pid == right->pid &&
	       left->anchor_addr == right->anchor_addr && left->inode == right->inode &&
	       left->inode_generation == right->inode_generation &&
	       left->recording_end == right->recording_end && same_text(left->path, right->path) &&
	       same_text(left->jitdump_path, right->jitdump_path) &&
	       same_text(left->anchor, right->anchor);
}

static bool link_matches(const void *value, const void *wanted)
{
	const struct uwc_link *link = value;
	const struct unwcore_module_id *id = wanted;

	if (link->build_id_size != id->build_id_size)
		return false;
	if (id->build_id_size)
		return memcmp(link->build_id, id->build_id, id->build_id_size) == 0;
	return link->modules && same_identity(&link->modules->identity.id, id);
}

static struct uwc_link *link_of(unwcore_store *store, const struct unwcore_module_id *id)
{
	uint64_t key = id->build_id_size ? uwc_hash(id->build_id, id->build_id_size)
					 : uwc_hash(id->path, strlen(id->path)) + id->pid +
						   uwc_mix(id->inode + id->inode_generation);
	struct uwc_link *link = uwc_map_find(&store->links, key, link_matches, id);

	if (link)
		return link;
	link = uwc_arena_alloc(&store->arena, sizeof(*link));
	if (!link)
		return NULL;
	*link = (struct uwc_link){
		.build_id = uwc_arena_copy(&store->arena, id->build_id, id->build_id_size),
		.build_id_size = id->build_id_size,
	};
	return link->build_id && uwc_map_add(&store->links, key, link) ? link : NULL;
}

struct uwc_link *uwc_store_link(unwcore_store *store, const uint8_t *build_id, uint32_t size)
{
	struct unwcore_module_id id = { .build_id = build_id, .build_id_size = size, .path = "" };

	return link_of(store, &id);
}

static unwcore_module *module_of(unwcore_store *store, const struct unwcore_module_id *id)
{
	struct uwc_link *link = link_of(store, id);
	unwcore_module *module;

	if (!link)
		return NULL;
	for (module = link->modules; module; module = module->next_in_link)
		if (same_identity(&module->identity.id, id))
			return module;
	module = uwc_arena_alloc(&store->arena, sizeof(*module));
	if (!module || store->module_count == UINT32_MAX)
		return NULL;
	*module = (unwcore_module){
		.identity = { .store = store, .serial = store->module_count + 1, .id = *id },
		.link = link,
		.next_in_link = link->modules,
	};

	struct unwcore_module_id *kept = &module->identity.id;

	kept->size = sizeof(*kept);
	kept->build_id = link->build_id;
	if (!uwc_store_own_string(store, &kept->path) ||
	    !uwc_store_own_string(store, &kept->jitdump_path) ||
	    !uwc_store_own_string(store, &kept->anchor))
		return NULL;
	uwc_mutex_init(&module->lock);
	link->modules = module;
	store->module_count++;
	return module;
}

int unwcore_store_get_module(unwcore_store *store, const struct unwcore_module_id *id,
			     unwcore_module **module)
{
	struct unwcore_module_id wanted;
	int error = uwc_sized_in(&wanted, sizeof(wanted), id);

	if (error)
		return error;
	if (!store || !id || !module || wanted.build_id_size > UNWCORE_MAX_BUILD_ID ||
	    (wanted.build_id_size && !wanted.build_id))
		return UNWCORE_E_INVALID;
	if (wanted.kind > UNWCORE_MODULE_SPECIAL)
		return UNWCORE_E_UNSUPPORTED;
	if (!wanted.path)
		wanted.path = "";

	pthread_mutex_lock(&store->lock);
	unwcore_module *found = module_of(store, &wanted);
	pthread_mutex_unlock(&store->lock);

	if (!found)
		return UNWCORE_E_NO_MEMORY;
	*module = found;
	return 0;
}
