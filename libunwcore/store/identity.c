/* SPDX-License-Identifier: MIT */
/* One module for each identity in a store or scope, and its serial number. */
#include "base/sized.h"
#include "store/jit.h"
#include "store/jit_module.h"

/* Reusing a serial empties the workers' caches, so that waits until this many have ended. */
#define REUSED_SERIALS 65536
#define MAX_SERIAL INT32_MAX

struct wanted_module {
	const struct unwcore_module_id *id;
	struct uwc_recorded_symbols symbols;
	struct uwc_jit_fork fork;
};

static bool same_text(const char *left, const char *right)
{
	return left && right ? strcmp(left, right) == 0 : left == right;
}

static bool same_bytes(const void *left, size_t left_size, const void *right, size_t right_size)
{
	return left_size == right_size && (!left_size || memcmp(left, right, left_size) == 0);
}

static bool same_id(const struct unwcore_module_id *left, const struct unwcore_module_id *right)
{
	return left->kind == right->kind && left->pid == right->pid &&
	       left->anchor_addr == right->anchor_addr && left->inode == right->inode &&
	       left->inode_generation == right->inode_generation &&
	       left->recording_end == right->recording_end &&
	       left->kernel_end == right->kernel_end && same_text(left->path, right->path) &&
	       same_text(left->jitdump_path, right->jitdump_path) &&
	       same_text(left->anchor, right->anchor) &&
	       same_bytes(left->build_id, left->build_id_size, right->build_id,
			  right->build_id_size);
}

static bool same_fork(const unwcore_module *module, struct uwc_jit_fork fork)
{
	return module->identity.id.kind != UNWCORE_MODULE_JIT ||
	       memcmp(&uwc_jit_module(module)->fork, &fork, sizeof(fork)) == 0;
}

static bool is_wanted(const void *value, const void *sought)
{
	const struct uwc_identity *identity = uwc_module_identity(value);
	const struct wanted_module *wanted = sought;

	return same_id(&identity->id, wanted->id) && same_fork(value, wanted->fork) &&
	       same_bytes(identity->symbols.table, identity->symbols.size, wanted->symbols.table,
			  wanted->symbols.size);
}

static uint64_t hash_of_text(const char *text)
{
	return text ? uwc_hash(text, strlen(text)) : 0;
}

static uint64_t key_of(const struct wanted_module *wanted)
{
	const struct unwcore_module_id *id = wanted->id;
	uint64_t fields[] = { uwc_hash(id->build_id, id->build_id_size),
			      hash_of_text(id->path),
			      hash_of_text(id->jitdump_path),
			      id->pid,
			      id->anchor_addr,
			      id->inode,
			      id->inode_generation,
			      id->recording_end,
			      id->kernel_end,
			      wanted->symbols.size,
			      wanted->fork.time };

	return uwc_hash(fields, sizeof(fields));
}

static uint32_t jit_runtime_of(const char *path)
{
	if (strstr(path, "/libjvm.so"))
		return UWC_JIT_HOTSPOT;
	return strstr(path, "/libcoreclr.so") ? UWC_JIT_DOTNET : 0;
}

/* Workers key their caches by serial, so they have to forget one before it is used again. */
static uint32_t take_serial(struct uwc_shared *shared)
{
	if (!shared->free_serials.count && shared->ended_serials.count >= REUSED_SERIALS) {
		uwc_serials spent = shared->free_serials;

		shared->free_serials = shared->ended_serials;
		shared->ended_serials = spent;
		shared->generation++;
	}
	if (shared->free_serials.count)
		return shared->free_serials.items[--shared->free_serials.count];
	return ++shared->last_serial;
}

/* A module with its own copy of the identity, but not yet a part of the store. */
static unwcore_module *copy_module(unwcore_store *store, const struct wanted_module *wanted)
{
	struct uwc_jit_module jit = {
		.module = { .identity = { .store = store,
					  .jit_runtime = jit_runtime_of(wanted->id->path),
					  .id = *wanted->id,
					  .symbols = wanted->symbols },
			    .load_number = UWC_DETACHED,
			    .retry_at_ms = UWC_NEVER },
		.fork = wanted->fork,
	};
	struct unwcore_module_id *id = &jit.module.identity.id;
	struct uwc_recorded_symbols *symbols = &jit.module.identity.symbols;
	struct uwc_arena *arena = &store->arena;

	id->size = sizeof(*id);
	if (!uwc_own_string(arena, &id->path) || !uwc_own_string(arena, &id->jitdump_path) ||
	    !uwc_own_string(arena, &id->anchor) ||
	    !(symbols->table = uwc_arena_copy(arena, symbols->table, symbols->size)))
		return NULL;
	return uwc_arena_copy(arena, &jit,
			      id->kind == UNWCORE_MODULE_JIT ? sizeof(jit) : sizeof(jit.module));
}

static unwcore_module *add_module(unwcore_store *store, const struct wanted_module *wanted,
				  uint64_t key)
{
	struct uwc_shared *shared = store->shared;
	const struct unwcore_module_id *id = wanted->id;
	unwcore_module *module =
		shared->last_serial < MAX_SERIAL ? copy_module(store, wanted) : NULL;

	if (!module || (id->build_id_size &&
			!(module->build = uwc_build_get(store, id->build_id, id->build_id_size))))
		return NULL;
	if (!uwc_map_add(&store->modules, key, module)) {
		uwc_build_unref(shared, module->build);
		return NULL;
	}
	if (module->build)
		uwc_list_append(&module->build->modules, &module->in_build);
	module->identity.id.build_id =
		module->build ? module->build->build_id : (const uint8_t *)"";
	module->identity.serial = take_serial(shared);
	module->next_in_store = store->newest_module;
	store->newest_module = module;
	shared->module_count++;
	return module;
}

static int get_module(unwcore_store *store, struct wanted_module wanted, unwcore_module **module)
{
	uint64_t key = key_of(&wanted);

	pthread_mutex_lock(&store->shared->lock);
	unwcore_module *found = uwc_map_find(&store->modules, key, is_wanted, &wanted);

	if (!found)
		found = add_module(store, &wanted, key);
	pthread_mutex_unlock(&store->shared->lock);
	if (!found)
		return UNWCORE_E_NO_MEMORY;
	*module = found;
	return 0;
}

uint64_t uwc_module_unique_key(const unwcore_module *module)
{
	return module->identity.store->number << 32 | module->identity.serial;
}

void uwc_module_end(unwcore_module *module)
{
	struct uwc_shared *shared = uwc_shared_of(module);

	uwc_list_remove(&module->in_build);
	uwc_build_unref(shared, module->build);
	uwc_build_unref(shared, module->found);
	shared->module_count--;
	/* If this fails, the serial is merely not used again. */
	if (module->identity.store->number)
		(void)UWC_ARRAY_ADD(NULL, shared->ended_serials, module->identity.serial);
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
	return get_module(store, (struct wanted_module){ &wanted, .symbols = symbols }, module);
}

int unwcore_store_get_module(unwcore_store *store, const struct unwcore_module_id *id,
			     unwcore_module **module)
{
	return uwc_store_get_module(store, id, (struct uwc_recorded_symbols){ 0 }, module);
}

int uwc_store_get_inherited_jit(unwcore_module *own, unwcore_module *parent, uint64_t fork_time,
				unwcore_module **module)
{
	struct unwcore_module_id id = own->identity.id;

	id.path = parent->identity.id.path;
	return get_module(own->identity.store,
			  (struct wanted_module){ &id, .fork = { own, parent, fork_time } },
			  module);
}
