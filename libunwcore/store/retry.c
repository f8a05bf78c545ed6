/* SPDX-License-Identifier: MIT */
/* Forgetting what searches have found, so that the next use searches again. */
#include "elf/build_id.h"
#include "store/store.h"

static unwcore_module *module_in_build(struct uwc_list *link)
{
	return UWC_LIST_ITEM(link, unwcore_module, in_build);
}

/*
 * Makes every miss of the build expire now, in all scopes that share it. Returns whether one had
 * not yet. Needs the shared lock.
 */
static bool expire_misses(struct uwc_build *build)
{
	bool had_miss = false;

	if (!build)
		return false;
	UWC_LIST_EACH (link, &build->modules)
		if (module_in_build(link)->status)
			had_miss |= atomic_exchange(&module_in_build(link)->retry_at_ms, 0) != 0;
	UWC_LIST_EACH (link, &build->contents) {
		struct uwc_related_file *related =
			UWC_LIST_ITEM(link, struct uwc_contents, in_build)->related;

		for (size_t kind = 0; kind < UWC_RELATED_COUNT; kind++)
			had_miss |= atomic_exchange(&related[kind].retry_at_ms, 0) &&
				    related[kind].is_missing;
	}
	return had_miss;
}

/* The same for each private scope's build of that id, which the store's own files serve too. */
static bool expire_private_misses(struct uwc_shared *shared, const struct uwc_build *build)
{
	bool had_miss = false;

	UWC_LIST_EACH (link, &shared->private_scopes) {
		const unwcore_store *scope = UWC_LIST_ITEM(link, unwcore_store, in_private_scopes);

		had_miss |= expire_misses(
			uwc_build_find(shared, scope, build->build_id, build->build_id_size));
	}
	return had_miss;
}

/* The store's next module of the build after `link`, or NULL. Other scopes' may go at any time. */
static unwcore_module *next_of_store(const unwcore_store *store, struct uwc_build *build,
				     const struct uwc_list *link)
{
	pthread_mutex_lock(&store->shared->lock);
	struct uwc_list *next = link->next;

	while (next != &build->modules && module_in_build(next)->identity.store != store)
		next = next->next;
	pthread_mutex_unlock(&store->shared->lock);
	return next == &build->modules ? NULL : module_in_build(next);
}

void uwc_build_search_again(unwcore_module *module)
{
	unwcore_store *store = module->identity.store;
	struct uwc_build *build = module->build;
	bool was_used = !build && uwc_module_reset(module);

	pthread_mutex_lock(&store->shared->lock);
	was_used |= expire_misses(build);
	was_used |= expire_misses(module->found);
	if (build && !store->number)
		was_used |= expire_private_misses(store->shared, build);
	pthread_mutex_unlock(&store->shared->lock);
	for (unwcore_module *each = build ? next_of_store(store, build, &build->modules) : NULL;
	     each; each = next_of_store(store, build, &each->in_build))
		was_used |= uwc_module_reset(each);
	if (was_used)
		store->shared->generation++;
}

void unwcore_module_retry(unwcore_module *module)
{
	struct unwcore_module_state state = { .size = offsetof(struct unwcore_module_state,
							       problem) };

	if (unwcore_module_get_state(module, &state))
		return;
	if (state.build_id_size)
		uwc_debuginfod_forget(uwc_shared_of(module)->debuginfod, state.build_id,
				      uwc_unpadded_id_size(state.build_id, state.build_id_size));
	uwc_build_search_again(module);
}

void uwc_module_set_live_pid(unwcore_module *module, int32_t pid)
{
	struct uwc_shared *shared = uwc_shared_of(module);

	if (module->live_pid == pid || atomic_exchange(&module->live_pid, pid))
		return;
	pthread_mutex_lock(&shared->lock);
	bool was_missing = module->status;
	pthread_mutex_unlock(&shared->lock);

	if (was_missing)
		uwc_build_search_again(module);
}
