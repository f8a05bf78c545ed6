/* SPDX-License-Identifier: MIT */
/*
 * Relating a KERNEL module's addresses to those of a kallsyms and of an image. The kernel and each
 * module lie elsewhere after every boot, so all three may differ.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "binary/relocate.h"
#include "find/kernel.h"
#include "names/index/index.h"
#include "names/kernel/frames.h"
#include "names/kernel/symbols.h"

#define PAGE_MASK (~UINT64_C(4095))
/* Old versions of perf end the kernel's mapping at the next module, or at the end of memory. */
#define MAX_KERNEL_BYTES (64 << 20)

/* What uwc_kernel_find_view() passes from one visit to the next. */
struct view_search {
	const struct uwc_identity *identity;
	const struct uwc_query *query;
	struct uwc_kernel_view view;
	bool is_known;
	bool has_other_size; /* the kernel of kallsyms has */
	char stand_in_path[128];
	/* A symbol of the kernel and its address in the recording, or 0. */
	const char *anchor;
	uint64_t anchor_addr;
};

static bool has_anchor(const struct unwcore_module_id *id)
{
	return id->anchor && *id->anchor && id->anchor_addr;
}

/* A module is recorded as "[name]" or as the path of name.ko, perhaps compressed. */
static uint32_t owner_of(const struct uwc_kallsyms *table, const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path + (path[0] == '[');

	return uwc_kallsyms_owner(table, name, strcspn(name, ".]"));
}

/* A kernel is moved as a whole, so its size tells it from most other builds. */
static bool has_other_size(const struct uwc_kallsyms *table, const struct unwcore_module_id *id)
{
	uint64_t start = has_anchor(id) ? uwc_kallsyms_address(table, id->anchor) : 0;
	uint64_t size = id->kernel_end - id->anchor_addr, end = start + size;

	if (!start || !id->kernel_end || size > MAX_KERNEL_BYTES || !table->text_end ||
	    end == table->text_end || end == table->data_end)
		return false;
	return end < table->text_end || table->data_end;
}

static bool fit_kernel(const struct uwc_binary *stand_in, const struct uwc_kallsyms *table,
		       const struct unwcore_module_id *id, struct uwc_kernel_view *view)
{
	uint64_t found = uwc_kallsyms_address(table, id->anchor);

	view->slide = found - id->anchor_addr;
	view->owner = view->slide ? UWC_KERNEL_PROPER : UWC_ANY_OWNER;
	if (!found) {
		uwc_warn_of_kallsyms(stand_in,
				     "it lacks %s, by which the recording places the kernel, so it "
				     "gives no names there",
				     id->anchor);
		return false;
	}
	if (view->slide & ~PAGE_MASK) {
		uwc_warn_of_kallsyms(stand_in,
				     "it is another kernel's, since no boot moves %s by part of a "
				     "page, so it gives no names there",
				     id->anchor);
		return false;
	}
	return true;
}

/* Its modules are of another build then, too. */
static bool is_of_another_kernel(const struct uwc_binary *stand_in,
				 const struct uwc_kallsyms *table, const unwcore_module *module)
{
	const unwcore_module *kernel = uwc_module_measured_kernel(module);

	if (!kernel || !has_other_size(table, &uwc_module_identity(kernel)->id))
		return false;
	uwc_warn_of_kallsyms(stand_in, "its kernel has another size than the recorded one, so it "
				       "gives no names");
	return true;
}

static bool fit_module(const struct uwc_kallsyms *table, const struct uwc_identity *identity,
		       struct uwc_kernel_view *view)
{
	const struct unwcore_module_id *id = &identity->id;

	view->owner = owner_of(table, id->path);
	/* The recording has named it, and the table may have other code at its address. */
	if (view->owner == UWC_ANY_OWNER && identity->symbols.size && !uwc_is_kernel_proper(id))
		return false;
	if (view->owner == UWC_ANY_OWNER)
		return uwc_is_kernel_proper(id) ||
		       (!strstr(id->path, ".ko") && (id->path[0] != '[' || !id->anchor_addr));
	if (id->anchor_addr && table->modules.items)
		view->slide = (table->modules.items[view->owner - 1].lowest_code & PAGE_MASK) -
			      (id->anchor_addr & PAGE_MASK);
	return true;
}

static void fit_table(struct uwc_binary *stand_in, void *context)
{
	struct view_search *search = context;
	const struct unwcore_module_id *id = &search->identity->id;
	const struct uwc_kallsyms *table = uwc_kallsyms_of(stand_in, search->query->frame.module);

	if (!table || !table->symbols.count ||
	    is_of_another_kernel(stand_in, table, search->query->frame.module) ||
	    !(has_anchor(id) ? fit_kernel(stand_in, table, id, &search->view)
			     : fit_module(table, search->identity, &search->view))) {
		search->view.kallsyms = NULL;
	} else if (has_anchor(id)) {
		search->has_other_size = has_other_size(table, id);
	} else if (table->image_start || table->text_start) {
		search->anchor = table->image_start ? "_text" : "_stext";
		search->anchor_addr = uwc_kallsyms_address(table, search->anchor);
	}
}

/* False if out of memory. */
static bool search_stand_in(struct view_search *search)
{
	struct unwcore_module_id id = { .size = sizeof(id),
					.kind = UNWCORE_MODULE_KERNEL,
					.path = search->stand_in_path };

	return !id.path[0] ||
	       (unwcore_store_get_module(search->identity->store, &id, &search->view.kallsyms) ==
			0 &&
		uwc_module_visit_for_naming(search->view.kallsyms, fit_table, search));
}

/* For names alone, a kallsyms that is known to be this kernel's makes the image needless. */
static bool needs_image(const struct uwc_binary *binary, const struct view_search *search,
			const struct uwc_kernel_view *view)
{
	return search->query->options->flags & (UNWCORE_NAMING_INLINE | UNWCORE_NAMING_LINES) ||
	       !view->kallsyms || uwc_has_named_kernel(binary->finder);
}

/* An index has no symbols by name. _text starts the code, unless the ELF header is loaded too. */
static uint64_t anchor_in_index(const struct uwc_indexes *indexes, const struct view_search *search)
{
	const struct uwc_segment *segments;
	size_t count = uwc_indexes_segments(indexes, &segments), first = 0;

	while (first < count && !segments[first].executable)
		first++;
	if (first == count || !segments[first].file_off || strcmp(search->anchor, "_text") != 0 ||
	    (segments[first].vaddr - search->anchor_addr) & ~PAGE_MASK)
		return 0;
	return segments[first].vaddr;
}

static bool fit_image(struct uwc_binary *binary, struct view_search *search)
{
	const struct unwcore_module_id *id = &search->identity->id;
	bool is_kernel = uwc_is_kernel_proper(id);
	uint64_t addr = is_kernel ? search->anchor_addr : id->anchor_addr;
	const struct uwc_kallsyms *symbols = addr ? uwc_symbols_of_image(binary) : NULL;

	if (is_kernel && !addr && binary->finder->options->vmlinux)
		uwc_log(binary->finder->options, UNWCORE_LOG_WARNING,
			"%s: the recording does not say where the kernel was, so it takes a "
			"kallsyms of that boot too",
			binary->finder->options->vmlinux);
	if (!symbols)
		return false;

	const struct uwc_indexes *indexes = symbols->symbols.count ? NULL : uwc_indexes_of(binary);
	uint64_t vaddr = UWC_MODULE_TEXT;

	if (!symbols->symbols.count && !indexes)
		return false;
	if (is_kernel)
		vaddr = indexes ? anchor_in_index(indexes, search)
				: uwc_kallsyms_address(symbols, search->anchor);
	search->view.mode_mask = indexes ? uwc_indexes_mode_mask(indexes) : uwc_mode_mask(binary);
	search->view.to_image = vaddr - addr;
	return vaddr != 0;
}

static uint64_t key_of(const struct view_search *search)
{
	return uwc_module_unique_key(search->query->frame.module);
}

static void recall_view_or_find_kallsyms(struct uwc_binary *binary, void *context)
{
	struct view_search *search = context;
	const struct uwc_kernel_names *names = uwc_kernel_names_of(binary);
	const struct uwc_kernel_view *known =
		names ? uwc_map_find(&names->views, key_of(search), NULL, NULL) : NULL;
	struct stat status;

	search->is_known =
		known && (known->has_sought_image || !needs_image(binary, search, known));
	if (search->is_known) {
		search->view = *known;
		return;
	}

	int fd = uwc_open_kallsyms(binary, search->query->frame.module);

	if (fd < 0)
		return;
	/* A file of /proc has no size, and no lasting time. */
	if (fstat(fd, &status) == 0)
		snprintf(search->stand_in_path, sizeof(search->stand_in_path),
			 "[kallsyms %jx %jx %jx %jx]", (uintmax_t)status.st_dev,
			 (uintmax_t)status.st_ino, (uintmax_t)status.st_size,
			 status.st_size ? (uintmax_t)status.st_mtime : 0);
	close(fd);
}

static void complete_view(struct uwc_binary *binary, void *context)
{
	struct view_search *search = context;
	struct uwc_kernel_view *view = &search->view;
	struct uwc_kernel_names *names = uwc_kernel_names_of(binary);

	view->has_sought_image = needs_image(binary, search, view);
	view->has_image = view->has_sought_image && fit_image(binary, search);
	view->holder = view->has_image ? NULL : view->kallsyms;
	if (!names || binary->account.out_of_memory)
		return;
	if (search->has_other_size && !view->has_image && binary->finder->options->kallsyms)
		uwc_warn_of_kallsyms(binary,
				     "its kernel has another size than the recorded one, so "
				     "kernel names may be false");

	struct uwc_kernel_view *kept = uwc_map_find(&names->views, key_of(search), NULL, NULL);

	names->views.account = &binary->account;
	if (kept)
		*kept = *view;
	else if ((kept = uwc_account_alloc(&binary->account, sizeof(*kept))) &&
		 !uwc_map_add(&names->views, key_of(search), memcpy(kept, view, sizeof(*kept))))
		free(kept);
}

bool uwc_kernel_find_view(const struct uwc_query *query, struct uwc_kernel_view *view)
{
	unwcore_module *module = query->frame.module;
	const struct uwc_identity *identity = uwc_module_identity(module);
	struct view_search search = {
		.identity = identity,
		.query = query,
		.anchor = identity->id.anchor,
		.anchor_addr = has_anchor(&identity->id) ? identity->id.anchor_addr : 0,
	};
	bool succeeded = uwc_module_visit_for_naming(module, recall_view_or_find_kallsyms, &search);

	if (succeeded && !search.is_known)
		succeeded = search_stand_in(&search) &&
			    uwc_module_visit_for_naming(module, complete_view, &search);
	*view = search.view;
	return succeeded;
}
