/* SPDX-License-Identifier: MIT */
/*
 * Which modules share contents, and when the last of them takes the contents with it.
 *
 * Contents that only one scope has used go when it ends. Those that several have used stay until
 * the budget evicts them, since the next scope is likely to need them too. Scopes need not overlap
 * for that: the store remembers the builds whose contents went recently.
 */
#include <stdlib.h>

#include "store/store.h"
#include "tables/cache/rule_cache.h"

#define ENDED_BUILDS 16384

struct attachment {
	unwcore_module *module;
	struct uwc_elf *file;
	struct uwc_contents_key key;
	bool is_measured; /* the key has its debug mark */
	bool has_failed;

	/* What is left to do outside the lock, if anything. */
	struct uwc_contents *made;
	bool must_measure;
	unwcore_module *other; /* of the same build, whose mark has to be measured too */
	struct uwc_load other_load;
};

/* Which slot of `ended_builds` a build has, and what that then holds. */
static uint32_t *ended_slot(struct uwc_shared *shared, const struct uwc_build *build,
			    uint32_t *value)
{
	uint64_t hash = uwc_hash(build->build_id, build->build_id_size);

	*value = (uint32_t)(hash >> 32) | 1;
	return &shared->ended_builds[hash % ENDED_BUILDS];
}

static void remember_ended(struct uwc_shared *shared, const struct uwc_build *build)
{
	uint32_t value;

	if (!shared->ended_builds)
		shared->ended_builds = calloc(ENDED_BUILDS, sizeof(shared->ended_builds[0]));
	if (!shared->ended_builds)
		return;

	uint32_t *slot = ended_slot(shared, build, &value);

	*slot = value;
}

static bool has_ended_recently(struct uwc_shared *shared, const struct uwc_build *build)
{
	uint32_t value;
	const uint32_t *slot = shared->ended_builds ? ended_slot(shared, build, &value) : NULL;

	return slot && *slot == value;
}

static bool is_public(const struct uwc_build *build)
{
	return build && !build->private_to;
}

struct uwc_load uwc_module_detach(unwcore_module *module)
{
	struct uwc_load load = uwc_load_of(module);
	struct uwc_contents *contents = load.contents;
	bool has_opened = module->has_opened && module->identity.store->number;
	bool has_lent = module->has_lent;

	module->load_number = UWC_DETACHED;
	module->contents = NULL;
	if (!uwc_is_loaded(load))
		return (struct uwc_load){ 0 };
	contents->module_count--;
	contents->must_stay_open |= has_opened;

	bool is_usable = !has_lent && !(has_opened && contents->is_parked);

	if (is_usable && (contents->module_count || (contents->is_shared && !contents->is_lent)))
		return (struct uwc_load){ 0 };
	if (module->identity.store->number && is_public(contents->build))
		remember_ended(uwc_shared_of(module), contents->build);
	/* No other module may attach while the contents wait to be evicted. */
	uwc_list_remove(&contents->in_build);
	return load;
}

void uwc_note_opened(unwcore_module *module, const struct uwc_elf *file)
{
	enum uwc_loan loan = file ? uwc_loan_of(file) : UWC_LOAN_NONE;

	module->has_opened |= file != NULL;
	module->contents->is_lent |= loan != UWC_LOAN_NONE;
	module->has_lent |= loan == UWC_LOAN_UNTIL_SCOPE_ENDS;
}

static void attach(unwcore_module *module, struct uwc_contents *contents)
{
	contents->module_count++;
	contents->is_shared |= contents->first_scope != module->identity.store->number;
	module->has_opened = module->has_lent = false;
	module->contents = contents;
	module->load_number = contents->load_number;
}

static void attach_new(struct attachment *attaching, struct uwc_build *build)
{
	unwcore_module *module = attaching->module;
	struct uwc_shared *shared = uwc_shared_of(module);
	struct uwc_contents *contents = attaching->made = uwc_contents_new(shared, build);

	attaching->has_failed = !contents;
	if (!contents)
		return;
	contents->key = attaching->key;
	contents->unmeasured = attaching->is_measured ? NULL : module;
	contents->first_scope = module->identity.store->number;
	contents->is_shared = is_public(build) && has_ended_recently(shared, build);
	attach(module, contents);
	uwc_note_opened(module, attaching->file);
}

/* NULL if the module's contents are its own alone. */
static struct uwc_build *build_to_share(const struct attachment *attaching)
{
	const unwcore_module *module = attaching->module;
	const struct uwc_finder *finder = &module->identity.store->finder;
	uint32_t kind = module->identity.id.kind;

	/* A pack has answers for each module, and they hold for that module alone. */
	if (finder->pack || finder->observer)
		return NULL;
	if (attaching->file)
		return attaching->file->build_id_size ? module->found : NULL;
	return kind == UNWCORE_MODULE_JIT || kind == UNWCORE_MODULE_SPECIAL ? NULL : module->build;
}

/*
 * Two copies of a library may differ in the debug file that lies beside them. They share contents
 * only if they do not, since names would otherwise depend on which copy was asked about first.
 */
static void choose(struct attachment *attaching)
{
	struct uwc_build *build = build_to_share(attaching);

	attaching->must_measure =
		build && !attaching->is_measured && attaching->module->identity.store->number;
	attaching->other = NULL;
	if (!build) {
		attaching->is_measured = true;
		attach_new(attaching, NULL);
		return;
	}
	UWC_LIST_EACH (link, &build->contents) {
		struct uwc_contents *each = UWC_LIST_ITEM(link, struct uwc_contents, in_build);

		if (each->key.file_size != attaching->key.file_size ||
		    each->key.is_kernel != attaching->key.is_kernel)
			continue;
		if (each->unmeasured || !attaching->is_measured) {
			attaching->must_measure = true;
			attaching->other = each->unmeasured;
			attaching->other_load = (struct uwc_load){ each, each->load_number };
		} else if (each->key.debug_mark == attaching->key.debug_mark) {
			attaching->must_measure = false;
			attach(attaching->module, each);
			return;
		}
	}
	if (!attaching->must_measure)
		attach_new(attaching, build);
}

/*
 * `file` is the module's binary or one like it. Without one, the contents come from the cache on
 * disk, which may have grown since another module's were loaded. False if out of memory.
 */
static bool measure(unwcore_module *module, const struct uwc_elf *file, uint64_t *mark)
{
	unwcore_store *store = module->identity.store;
	const struct unwcore_module_id *id = &module->identity.id;
	uint64_t cached_size = 0;

	pthread_mutex_lock(&store->shared->lock);
	*mark = uwc_supply_size(module, UNWCORE_ROLE_DEBUG);
	pthread_mutex_unlock(&store->shared->lock);
	if ((!*mark && !uwc_find_debug_size(&store->finder, id, file, module->file_path, mark)) ||
	    (!file && !uwc_cache_measure(store->options.cache_dir, id, &cached_size)))
		return false;
	*mark += uwc_mix(cached_size);
	return true;
}

static bool measure_both(struct attachment *attaching)
{
	struct uwc_shared *shared = uwc_shared_of(attaching->module);
	uint64_t mark;

	if (!attaching->is_measured &&
	    !measure(attaching->module, attaching->file, &attaching->key.debug_mark))
		return false;
	attaching->is_measured = true;
	if (!attaching->other)
		return true;
	if (!measure(attaching->other, attaching->file, &mark))
		return false;
	pthread_mutex_lock(&shared->lock);
	if (uwc_is_loaded(attaching->other_load)) {
		attaching->other_load.contents->key.debug_mark = mark;
		attaching->other_load.contents->unmeasured = NULL;
	}
	pthread_mutex_unlock(&shared->lock);
	return true;
}

bool uwc_module_attach(unwcore_module *module, struct uwc_elf *file, uint32_t resets)
{
	struct uwc_shared *shared = uwc_shared_of(module);
	const struct unwcore_module_id *id = &module->identity.id;
	struct attachment attaching = { module, file, .key.file_size = file ? file->size : 0 };

	/* A kernel has another identity for each boot, but one image. */
	if (id->kind == UNWCORE_MODULE_KERNEL) {
		attaching.key.debug_mark = uwc_hash(id->path, strlen(id->path));
		attaching.key.is_kernel = attaching.is_measured = true;
	}
	do {
		attaching.must_measure = false;
		pthread_mutex_lock(&shared->lock);
		if (module->resets == resets && !uwc_is_loaded(uwc_load_of(module)))
			choose(&attaching);
		pthread_mutex_unlock(&shared->lock);
		attaching.has_failed |= attaching.must_measure && !measure_both(&attaching);
	} while (attaching.must_measure && !attaching.has_failed);
	if (attaching.made)
		return uwc_contents_load(attaching.made, module, file);
	uwc_elf_close(file);
	return !attaching.has_failed;
}
