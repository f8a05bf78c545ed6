/* SPDX-License-Identifier: MIT */
/* A scope's life: its own options, and what goes when it ends. */
#include <stdlib.h>

#include "base/sized.h"
#include "find/pack.h"
#include "store/store.h"

#define KNOWN_FLAGS (UNWCORE_SCOPE_NO_HOST_FILES | UNWCORE_SCOPE_PRIVATE | UNWCORE_SCOPE_PACK)

/* False if out of memory. */
static bool replace_option(unwcore_store *scope, const char **option, const char *given)
{
	if (given)
		*option = given;
	return !given || uwc_own_string(&scope->arena, option);
}

static bool replace_options(unwcore_store *scope, const struct unwcore_scope_options *given)
{
	struct unwcore_store_options *options = &scope->options;

	if (given->flags & UNWCORE_SCOPE_NO_HOST_FILES)
		options->flags |= UNWCORE_STORE_NO_HOST_FILES;
	if (scope->is_private)
		options->cache_dir = NULL;
	if (given->context)
		options->context = given->context;
	return replace_option(scope, &options->sysroot, given->sysroot) &&
	       replace_option(scope, &options->buildid_dir, given->buildid_dir) &&
	       replace_option(scope, &options->recording_dir, given->recording_dir) &&
	       replace_option(scope, &options->kallsyms, given->kallsyms) &&
	       replace_option(scope, &options->vmlinux, given->vmlinux);
}

/* Of the store's places to search, only those stay that a user must have named for this replay. */
static int open_pack(unwcore_store *scope, const struct unwcore_scope_options *given, char *problem)
{
	scope->options.flags |= UNWCORE_STORE_NO_HOST_FILES;
	scope->options.recording_dir = NULL;
	if (!given->buildid_dir)
		scope->options.buildid_dir = NULL;
	if (!given->recording_dir)
		return UNWCORE_E_INVALID;

	int error = uwc_pack_open(given->recording_dir, &scope->finder.pack, problem);

	if (!error)
		uwc_check_packed_recording(&scope->finder);
	return error;
}

int uwc_scope_new(unwcore_store *store, const struct unwcore_scope_options *options,
		  unwcore_store **scope, char *problem)
{
	struct unwcore_scope_options given;
	int error = uwc_sized_in(&given, sizeof(given), options);

	if (error)
		return error;
	if (!store || store->number || !scope)
		return UNWCORE_E_INVALID;
	if (given.flags & ~KNOWN_FLAGS)
		return UNWCORE_E_UNSUPPORTED;

	struct uwc_shared *shared = store->shared;
	unwcore_store *made = malloc(sizeof(*made));

	if (!made)
		return UNWCORE_E_NO_MEMORY;
	*made = (unwcore_store){ .options = store->options,
				 .finder = store->finder,
				 .shared = shared,
				 .is_private = given.flags & UNWCORE_SCOPE_PRIVATE };
	made->finder.options = &made->options;
	pthread_mutex_lock(&shared->lock);
	made->finder.scope_number = made->number = ++shared->last_scope;
	shared->scope_count++;
	if (made->is_private)
		uwc_list_append(&shared->private_scopes, &made->in_private_scopes);
	pthread_mutex_unlock(&shared->lock);
	error = replace_options(made, &given) ? 0 : UNWCORE_E_NO_MEMORY;
	if (!error && given.flags & UNWCORE_SCOPE_PACK)
		error = open_pack(made, &given, problem);
	if (error) {
		unwcore_store_free(made);
		return error;
	}
	*scope = made;
	return 0;
}

int unwcore_scope_new(unwcore_store *store, const struct unwcore_scope_options *options,
		      unwcore_store **scope)
{
	char problem[UNWCORE_MAX_MESSAGE] = "";
	int error = uwc_scope_new(store, options, scope, problem);

	if (*problem)
		uwc_log(&store->options, UNWCORE_LOG_WARNING, "%s", problem);
	return error;
}

static unwcore_module *newest_module(unwcore_store *store)
{
	pthread_mutex_lock(&store->shared->lock);
	unwcore_module *module = store->newest_module;
	pthread_mutex_unlock(&store->shared->lock);
	return module;
}

int unwcore_store_list_modules(unwcore_store *store,
			       void (*visit)(void *context, unwcore_module *module), void *context)
{
	if (!store || !visit)
		return UNWCORE_E_INVALID;
	/* The list grows only at its head. */
	for (unwcore_module *each = newest_module(store); each; each = each->next_in_store)
		visit(context, each);
	return 0;
}

void uwc_scope_evict(unwcore_store *scope)
{
	struct uwc_shared *shared = scope->shared;

	for (unwcore_module *each = newest_module(scope); each; each = each->next_in_store) {
		pthread_mutex_lock(&shared->lock);
		struct uwc_load load = uwc_load_of(each);
		bool is_own = uwc_is_loaded(load) && !load.contents->build;
		pthread_mutex_unlock(&shared->lock);

		if (is_own)
			uwc_contents_evict(shared, load);
	}
}

void uwc_scope_clear(unwcore_store *store)
{
	struct uwc_shared *shared = store->shared;

	for (unwcore_module *each = store->newest_module; each; each = each->next_in_store) {
		pthread_mutex_lock(&shared->lock);
		struct uwc_load unneeded = uwc_module_detach(each);
		pthread_mutex_unlock(&shared->lock);

		uwc_contents_evict(shared, unneeded);
	}
	uwc_supplies_clear(store);
	uwc_map_clear(&store->modules, NULL);

	pthread_mutex_lock(&shared->lock);
	for (unwcore_module *each = store->newest_module; each; each = each->next_in_store)
		uwc_module_end(each);
	uwc_list_remove(&store->in_private_scopes);
	shared->scope_count -= store->number != 0;
	pthread_mutex_unlock(&shared->lock);
}
