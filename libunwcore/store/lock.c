/* SPDX-License-Identifier: MIT */
/* From a module to its locked binary, which is found and loaded on first use; and back. */
#include <stdlib.h>

#include "store/store.h"

static struct uwc_view *view_of(struct uwc_contents *contents, bool is_for_naming)
{
	return is_for_naming ? &contents->naming : &contents->unwinding;
}

static bool is_current(const unwcore_module *module, const struct uwc_contents *contents)
{
	return contents && contents->load_number == module->load_number;
}

/* NULL if out of memory. */
static struct uwc_view *lock_view(unwcore_module *module, bool is_for_naming)
{
	for (;;) {
		struct uwc_contents *contents = module->contents;

		if (is_current(module, contents)) {
			struct uwc_view *view = view_of(contents, is_for_naming);

			if (!uwc_view_lock(view))
				return NULL;
			if (is_current(module, contents))
				return view;
			pthread_mutex_unlock(&view->lock);
		}
		if (!uwc_module_load(module))
			return NULL;
	}
}

struct uwc_binary *uwc_module_lock(unwcore_module *module)
{
	struct uwc_view *view = lock_view(module, false);

	return view ? uwc_view_enter(view, module) : NULL;
}

struct uwc_binary *uwc_module_lock_for_naming(unwcore_module *module)
{
	struct uwc_view *view = lock_view(module, true);

	if (!view)
		return NULL;
	if (view->is_open || uwc_contents_open_naming(view->contents))
		return uwc_view_enter(view, module);
	pthread_mutex_unlock(&view->lock);
	return NULL;
}

/*
 * Returns whether no allocation has failed. If one has, the parts may be wrong, and are dropped.
 * Freeing a large file's DWARF takes long, so a call whose job has ended leaves that to the next.
 */
static bool leave(struct uwc_shared *shared, struct uwc_view *view)
{
	bool succeeded = !view->binary.account.out_of_memory && !view->must_repeat;

	view->must_forget = view->binary.account.out_of_memory;
	if (view->must_forget && (view != &view->contents->naming || !uwc_must_stop()))
		uwc_view_forget(view);
	if (view->must_repeat) {
		free(view->wanted);
		view->wanted = NULL;
		view->must_repeat = view->binary.awaits_file = false;
	}
	for (size_t queue = 0; queue < UWC_QUEUES; queue++)
		atomic_store_explicit(&view->contents->was_used[queue], true, memory_order_relaxed);
	uwc_budget_charge(shared, view);
	pthread_mutex_unlock(&view->lock);
	return succeeded;
}

static struct uwc_load load_of(const struct uwc_view *view)
{
	return (struct uwc_load){ view->contents, view->contents->load_number };
}

/* Whether a file of the contents was seen to have changed. Needs either view locked. */
static bool has_changed_file(const struct uwc_contents *contents, bool only_if_parked)
{
	const struct uwc_elf *files[] = { contents->unwinding.binary.file,
					  contents->related[UWC_RELATED_DEBUG].file,
					  contents->related[UWC_RELATED_DWZ].file };

	for (size_t i = 0; i < UWC_COUNT(files); i++)
		if (files[i] && files[i]->has_changed && (files[i]->is_parked || !only_if_parked))
			return true;
	return false;
}

bool uwc_module_unlock(struct uwc_binary *binary)
{
	if (!binary)
		return false;

	struct uwc_shared *shared = uwc_shared_of(binary->module);
	struct uwc_load load = load_of(binary->view);
	bool has_changed = has_changed_file(load.contents, false);
	bool succeeded = leave(shared, binary->view);

	/* The next use then finds another copy of the build, or reports the module as missing. */
	if (has_changed && uwc_contents_try_lock(load.contents))
		uwc_contents_drop(shared, load);
	uwc_budget_enforce(shared, load.contents);
	return succeeded;
}

void uwc_module_unlock_and_evict(struct uwc_binary *binary)
{
	struct uwc_shared *shared = uwc_shared_of(binary->module);
	struct uwc_load load = load_of(binary->view);

	leave(shared, binary->view);
	uwc_contents_evict(shared, load);
}

/* Evicts the contents of a locked view, unless the other view is busy. */
static bool try_drop(struct uwc_view *view)
{
	struct uwc_view *other = view_of(view->contents, view != &view->contents->naming);

	if (pthread_mutex_trylock(&other->lock) != 0)
		return false;
	uwc_contents_drop(uwc_shared_of(view->binary.module), load_of(view));
	return true;
}

bool uwc_module_await_file(struct uwc_binary **binary)
{
	struct uwc_view *view = *binary ? (*binary)->view : NULL;

	if (!view)
		return false;

	unwcore_module *module = view->binary.module;
	bool is_for_naming = view == &view->contents->naming;
	struct uwc_wanted *wanted = view->wanted;

	if (view->must_repeat) {
		view->wanted = NULL;
		leave(uwc_shared_of(module), view);
	} else {
		/* Had a parked file been evicted instead, another copy would have been sought. */
		if (!has_changed_file(view->contents, true) || !try_drop(view))
			return false;
	}
	if (wanted && !uwc_seek_wanted(wanted))
		*binary = NULL;
	else
		*binary = is_for_naming ? uwc_module_lock_for_naming(module)
					: uwc_module_lock(module);
	return true;
}

size_t uwc_module_unlock_and_read(struct uwc_account *account, struct uwc_binary *binary,
				  uint64_t vaddr, void *buffer, size_t size)
{
	struct uwc_shared *shared = uwc_shared_of(binary->module);
	struct uwc_contents *contents = binary->view->contents;

	/* Such a read can fail for want of a descriptor, and marks the binary's account. */
	if (uwc_elf_is_parked(binary->file)) {
		size = uwc_binary_read(binary, vaddr, buffer, size);
		return uwc_allocated(account, uwc_module_unlock(binary)) ? size : 0;
	}
	contents->readers++;
	leave(shared, binary->view);
	size = uwc_binary_read(binary, vaddr, buffer, size);
	contents->readers--;
	uwc_budget_enforce(shared, contents);
	return size;
}
