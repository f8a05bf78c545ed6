/* SPDX-License-Identifier: MIT */
/* The search for a module's binary: by one thread at a time, and under no lock. */
#include <stdio.h>

#include "binary/relocate.h"
#include "store/queries.h"
#include "store/store.h"

/* What the module knew when the search began, and then what the search has found. */
struct binary_search {
	unwcore_module *module;
	uint32_t resets;
	struct uwc_build *found;
	struct uwc_file_stamp stamp;

	struct uwc_elf *file;
	int status;
	struct uwc_miss miss;
};

/* After an eviction: whether the file is the build that the module had before. */
static bool is_as_before(struct binary_search *search)
{
	const struct uwc_elf *file = search->file;

	if (search->found)
		return uwc_elf_has_id(file, search->found->build_id, search->found->build_id_size);
	/* A callback may hand out a new copy each time. */
	if (!search->stamp.size || search->module->identity.store->options.find)
		search->stamp = file->stamp;
	return uwc_same_stamp(&search->stamp, &file->stamp);
}

/* Warns if the file may be another build. A pack repeats the warning that its making gave. */
static void warn_of_doubt(unwcore_module *module, const struct uwc_elf *file)
{
	const unwcore_store *store = module->identity.store;
	const struct unwcore_module_id *id = &module->identity.id;
	struct uwc_host_question question = uwc_question_about(UWC_TOPIC_DOUBT, id);
	const struct uwc_answer *packed = uwc_recall(&store->finder, question);
	const char *doubt = atomic_exchange(&module->doubt, NULL);

	if (packed)
		doubt = packed->text;
	else if (!doubt || !file->path || !strstr(file->path, id->path))
		return;
	uwc_log(&store->options, UNWCORE_LOG_WARNING, "%s: %s", id->path, doubt);
	uwc_tell(&store->finder, question, (struct uwc_finding){ .text = doubt });
}

static int open_binary(struct binary_search *search)
{
	unwcore_module *module = search->module;
	unwcore_store *store = module->identity.store;
	const struct unwcore_module_id *id = &module->identity.id;
	int error = uwc_supply_open(module, UNWCORE_ROLE_BINARY, &search->file);

	if (!error || error == UNWCORE_E_NO_MEMORY)
		return error;
	error = uwc_find_binary(&store->finder, id, module->live_pid, &search->file, &search->miss);
	if (error && error != UNWCORE_E_NO_MEMORY) {
		int adopted = uwc_supply_adopt(module, UNWCORE_ROLE_BINARY, &search->file);

		if (!adopted || adopted == UNWCORE_E_NO_MEMORY)
			return adopted;
	}

	bool was_overwritten = (error == UNWCORE_E_FORMAT || error == UNWCORE_E_DAMAGED) &&
			       (search->found || search->stamp.size);

	if (was_overwritten || (!error && !is_as_before(search))) {
		uwc_elf_close(search->file);
		snprintf(search->miss.problem, UNWCORE_MAX_MESSAGE,
			 "it was changed or replaced while in use");
		return UNWCORE_E_MISMATCH;
	}
	if (!error)
		warn_of_doubt(module, search->file);
	return error;
}

static void run_search(struct binary_search *search)
{
	search->status = open_binary(search);
	/* A kernel module that is opened by its path, to index its names, is linked as well. */
	if (!search->status && uwc_is_kernel_module(search->file) &&
	    (search->status = uwc_link_kernel_module(&search->file)))
		snprintf(search->miss.problem, UNWCORE_MAX_MESSAGE,
			 "it is a kernel module that cannot be read");
	if (search->status)
		search->file = NULL;
}

/* Each of these two needs the shared lock, and is false if out of memory. */

static bool keep_miss(const struct binary_search *search)
{
	unwcore_module *module = search->module;
	unwcore_store *store = module->identity.store;

	if (!uwc_update_string(&store->arena, &module->problem, search->miss.problem))
		return false;
	module->status = search->status;
	module->states[UNWCORE_ROLE_BINARY] = UNWCORE_STATE_MISSING;
	module->retry_at_ms = uwc_retry_time(store, search->miss.has_fetch_failed);
	module->file_path = NULL;
	return true;
}

static bool keep_file(const struct binary_search *search)
{
	unwcore_module *module = search->module;
	unwcore_store *store = module->identity.store;
	const struct uwc_elf *file = search->file;
	const char *path = module->file_path ? module->file_path : module->identity.id.path;

	if (!uwc_update_string(&store->arena, &path, file->path))
		return false;
	if (file->build_id_size) {
		struct uwc_build *build = uwc_build_get(store, file->build_id, file->build_id_size);

		if (!build)
			return false;
		uwc_build_unref(store->shared, module->found);
		module->found = build;
	}
	module->status = 0;
	module->states[UNWCORE_ROLE_BINARY] = UNWCORE_STATE_FOUND;
	module->retry_at_ms = UWC_NEVER;
	module->file_path = path;
	module->stamp = search->stamp;
	return true;
}

/* Gives the module the outcome, unless it was reset meanwhile. False if out of memory. */
static bool keep_outcome(const struct binary_search *search, struct uwc_load *outdated)
{
	unwcore_module *module = search->module;
	unwcore_store *store = module->identity.store;
	bool succeeded = search->status != UNWCORE_E_NO_MEMORY, is_news = false;

	pthread_mutex_lock(&store->shared->lock);
	if (!succeeded) {
		uwc_note_pending(module, UNWCORE_ROLE_BINARY);
	} else if (module->resets == search->resets) {
		bool was_missing = module->status;

		succeeded = search->file ? keep_file(search) : keep_miss(search);
		is_news = succeeded && was_missing != (module->status != 0);
	}
	if (is_news && search->file) {
		*outdated = uwc_module_detach(module);
		store->shared->generation++;
	}
	pthread_mutex_unlock(&store->shared->lock);
	if (is_news && !search->file)
		uwc_log(&store->options, UNWCORE_LOG_WARNING, "%s: %s", module->identity.id.path,
			search->miss.problem);
	return succeeded;
}

static bool has_expired(const unwcore_module *module)
{
	return uwc_is_due(module->retry_at_ms);
}

enum load_step {
	STEP_NONE,
	STEP_INTERRUPTED,
	STEP_ATTACH,
	STEP_SEARCH_AND_ATTACH
};

/* Makes this thread the module's searcher if there is anything to do. Needs the shared lock. */
static enum load_step begin(struct binary_search *search)
{
	unwcore_module *module = search->module;
	struct uwc_shared *shared = uwc_shared_of(module);
	uint32_t kind = module->identity.id.kind;

	/* While another thread renews a miss, the miss still holds. */
	if (!uwc_is_loaded(uwc_load_of(module)) &&
	    !uwc_wait_for_search(shared, &module->searcher, (struct uwc_load){ 0 })) {
		uwc_note_pending(module, UNWCORE_ROLE_BINARY);
		return STEP_INTERRUPTED;
	}
	if (uwc_is_loaded(uwc_load_of(module)) && (module->searcher || !has_expired(module)))
		return STEP_NONE;
	if (uwc_stays_pending(module, UNWCORE_ROLE_BINARY))
		return STEP_INTERRUPTED;

	bool must_search = (kind == UNWCORE_MODULE_FILE || kind == UNWCORE_MODULE_VDSO) &&
			   (!module->status || has_expired(module));

	module->searcher = must_search ? uwc_searcher_here(shared) : UWC_SEARCHER_QUICK;
	search->resets = module->resets;
	search->stamp = module->stamp;
	search->found = module->found;
	if (search->found)
		search->found->references++;
	return must_search ? STEP_SEARCH_AND_ATTACH : STEP_ATTACH;
}

static void end(const struct binary_search *search)
{
	struct uwc_shared *shared = uwc_shared_of(search->module);

	pthread_mutex_lock(&shared->lock);
	if (search->module->resets == search->resets)
		search->module->searcher = UWC_SEARCHER_NONE;
	uwc_build_unref(shared, search->found);
	pthread_cond_broadcast(&shared->search_ended);
	pthread_mutex_unlock(&shared->lock);
}

bool uwc_module_load(unwcore_module *module)
{
	struct uwc_shared *shared = uwc_shared_of(module);
	struct binary_search search = { .module = module };
	struct uwc_load outdated = { 0 };
	bool succeeded = true;

	if (uwc_must_stop())
		return false;
	pthread_mutex_lock(&shared->lock);
	enum load_step step = begin(&search);
	pthread_mutex_unlock(&shared->lock);

	if (step == STEP_NONE || step == STEP_INTERRUPTED)
		return step == STEP_NONE;
	if (step == STEP_SEARCH_AND_ATTACH) {
		run_search(&search);
		succeeded = keep_outcome(&search, &outdated);
	}
	if (succeeded)
		succeeded = uwc_module_attach(module, search.file, search.resets);
	else
		uwc_elf_close(search.file);
	end(&search);
	uwc_contents_evict(shared, outdated);
	return succeeded;
}

bool uwc_module_renew(struct uwc_account *account, unwcore_module *module)
{
	struct uwc_shared *shared = uwc_shared_of(module);

	if (!has_expired(module) || !uwc_allocated(account, uwc_module_load(module)))
		return false;
	pthread_mutex_lock(&shared->lock);
	bool is_found = !module->status;
	pthread_mutex_unlock(&shared->lock);
	return is_found;
}

bool uwc_module_reset(unwcore_module *module)
{
	struct uwc_shared *shared = uwc_shared_of(module);

	pthread_mutex_lock(&shared->lock);
	struct uwc_load load = uwc_load_of(module);

	uwc_module_detach(module);
	module->resets++;
	module->searcher = UWC_SEARCHER_NONE;
	module->status = 0;
	module->retry_at_ms = UWC_NEVER;
	module->stamp = (struct uwc_file_stamp){ 0 };
	module->debug_file_size = 0;
	for (size_t role = 0; role < UWC_ROLES; role++)
		module->states[role] = UNWCORE_STATE_UNSOUGHT;
	for (size_t kind = 0; kind < UWC_RELATED_COUNT; kind++)
		module->has_missed[kind] = false;
	pthread_cond_broadcast(&shared->search_ended);
	pthread_mutex_unlock(&shared->lock);
	uwc_contents_evict(shared, load);
	return load.contents != NULL;
}

int uwc_module_open_file(unwcore_module *module, int32_t live_pid, struct uwc_elf **file)
{
	unwcore_store *store = module->identity.store;
	struct uwc_miss miss;
	int error = uwc_find_binary(&store->finder, &module->identity.id, live_pid, file, &miss);

	if (error == UNWCORE_E_NO_MEMORY) {
		pthread_mutex_lock(&store->shared->lock);
		uwc_note_pending(module, UNWCORE_ROLE_BINARY);
		pthread_mutex_unlock(&store->shared->lock);
	}
	return error;
}
