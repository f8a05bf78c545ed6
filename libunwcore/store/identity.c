/* SPDX-License-Identifier: MIT */
/* One module for each identity, grouped by build-id. */
#include "base/sized.h"
#include "store/jit.h"
#include "store/jit_module.h"

static bool same_text(const char *left, const char *right)
{
	return left && right ? strcmp(left, right) == 0 : left == right;
}

/* For two identities of one build. */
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

static bool same_symbols(struct uwc_recorded_symbols left, struct uwc_recorded_symbols right)
{
	return left.size == right.size &&
	       (!left.size || memcmp(left.table, right.table, left.size) == 0);
}

static bool build_matches(const void *value, const void *wanted)
{
	const struct uwc_build *build = value;
	const struct unwcore_module_id *id = wanted;

	if (build->build_id_size != id->build_id_size)
		return false;
	if (id->build_id_size)
		return memcmp(build->build_id, id->build_id, id->build_id_size) == 0;
	return build->modules && same_identity(&build->modules->identity.id, id);
}

struct uwc_build *uwc_store_build(unwcore_store *store, const struct unwcore_module_id *id)
{
	uint64_t key = id->build_id_size ? uwc_hash(id->build_id, id->build_id_size)
					 : uwc_hash(id->path, strlen(id->path)) + id->pid +
						   uwc_mix(id->inode + id->inode_generation);
	struct uwc_build *build = uwc_map_find(&store->builds, key, build_matches, id);

	if (build)
		return build;
	build = uwc_arena_alloc(&store->arena, sizeof(*build));
	if (!build)
		return NULL;
	*build = (struct uwc_build){
		.build_id = uwc_arena_copy(&store->arena, id->build_id, id->build_id_size),
		.build_id_size = id->build_id_size,
	};
	return build->build_id && uwc_map_add(&store->builds, key, build) ? build : NULL;
}

static uint32_t jit_runtime_of(const char *path)
{
	if (strstr(path, "/libjvm.so"))
		return UWC_JIT_HOTSPOT;
	return strstr(path, "/libcoreclr.so") ? UWC_JIT_DOTNET : 0;
}

static bool same_fork(const unwcore_module *module, struct uwc_jit_fork fork)
{
	return module->identity.id.kind != UNWCORE_MODULE_JIT ||
	       memcmp(&uwc_jit_module(module)->fork, &fork, sizeof(fork)) == 0;
}

static unwcore_module *allocate_module(unwcore_store *store, uint32_t kind,
				       struct uwc_jit_fork fork)
{
	struct uwc_jit_module jit = { .fork = fork };

	return uwc_arena_copy(&store->arena, &jit,
			      kind == UNWCORE_MODULE_JIT ? sizeof(jit) : sizeof(jit.module));
}

static unwcore_module *module_of(unwcore_store *store, const struct unwcore_module_id *id,
				 struct uwc_recorded_symbols symbols, struct uwc_jit_fork fork)
{
	struct uwc_build *build = uwc_store_build(store, id);
	unwcore_module *module;

	if (!build)
		return NULL;
	for (module = build->modules; module; module = module->next_in_build)
		if (same_identity(&module->identity.id, id) &&
		    same_symbols(module->identity.symbols, symbols) && same_fork(module, fork))
			return module;
	if (symbols.size &&
	    !(symbols.table = uwc_arena_copy(&store->arena, symbols.table, symbols.size)))
		return NULL;
	module = allocate_module(store, id->kind, fork);
	if (!module || store->module_count == UINT32_MAX)
		return NULL;
	*module = (unwcore_module){
		.identity = { .store = store,
			      .serial = store->module_count + 1,
			      .jit_runtime = jit_runtime_of(id->path),
			      .id = *id,
			      .symbols = symbols },
		.build = build,
		.next_in_build = build->modules,
	};

	struct unwcore_module_id *kept = &module->identity.id;

	kept->size = sizeof(*kept);
	kept->build_id = build->build_id;
	if (!uwc_own_string(&store->arena, &kept->path) ||
	    !uwc_own_string(&store->arena, &kept->jitdump_path) ||
	    !uwc_own_string(&store->arena, &kept->anchor))
		return NULL;
	uwc_mutex_init(&module->lock);
	build->modules = module;
	store->module_count++;
	return module;
}

int uwc_store_get_module(unwcore_store *store, const struct unwcore_module_id *id,
			 struct uwc_recorded_symbols symbols, unwcore_module **module)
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
	unwcore_module *found = module_of(store, &wanted, symbols, (struct uwc_jit_fork){ 0 });
	pthread_mutex_unlock(&store->lock);

	if (!found)
		return UNWCORE_E_NO_MEMORY;
	*module = found;
	return 0;
}

int unwcore_store_get_module(unwcore_store *store, const struct unwcore_module_id *id,
			     unwcore_module **module)
{
	return uwc_store_get_module(store, id, (struct uwc_recorded_symbols){ 0 }, module);
}

int uwc_store_get_inherited_jit(unwcore_module *own, unwcore_module *parent, uint64_t fork_time,
				unwcore_module **module)
{
	unwcore_store *store = own->identity.store;
	struct unwcore_module_id id = own->identity.id;

	id.path = parent->identity.id.path;
	pthread_mutex_lock(&store->lock);
	*module = module_of(store, &id, (struct uwc_recorded_symbols){ 0 },
			    (struct uwc_jit_fork){ own, parent, fork_time });
	pthread_mutex_unlock(&store->lock);
	return *module ? 0 : UNWCORE_E_NO_MEMORY;
}
