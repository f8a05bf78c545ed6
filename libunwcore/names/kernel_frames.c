/* SPDX-License-Identifier: MIT */
/*
 * Naming kernel frames. The kernel takes tens of milliseconds to print its symbols, so the kernel
 * and all its modules share one table, which belongs to a stand-in module named after the file.
 */
#include "names/kernel_frames.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "find/find.h"
#include "names/kallsyms.h"

#define PAGE_MASK (~UINT64_C(4095))

/* The names part of a KERNEL module: a stand-in has `table`, and any other has the rest. */
struct kernel_names {
	struct uwc_kallsyms table;
	bool has_table;
	const unwcore_module *viewer; /* the module that `view` is for */
	struct uwc_kernel_view view;
};

/* What uwc_kernel_find_view() passes from one visit to the next. */
struct view_search {
	const unwcore_module *module;
	struct uwc_kernel_view view;
	bool is_known;
	char stand_in_path[128];
};

static void clear_names(void *data)
{
	uwc_kallsyms_clear(&((struct kernel_names *)data)->table);
}

static struct kernel_names *names_of(struct uwc_binary *binary)
{
	return uwc_binary_part(binary, UWC_PART_NAMES, sizeof(struct kernel_names), clear_names);
}

/* Negative if there is none. */
static int open_kallsyms(struct uwc_binary *binary, const unwcore_module *module)
{
	int fd = uwc_find_kallsyms(binary->finder, &uwc_module_identity(module)->id);

	uwc_allocated(&binary->account, fd != UNWCORE_E_NO_MEMORY);
	return fd;
}

/* The stand-in's table, which is read from the kallsyms of `module`. NULL if out of memory. */
static const struct uwc_kallsyms *table_of(struct uwc_binary *stand_in,
					   const unwcore_module *module)
{
	struct kernel_names *names = names_of(stand_in);
	int fd = names && !names->has_table ? open_kallsyms(stand_in, module) : -1;

	if (fd >= 0) {
		names->has_table = uwc_kallsyms_read(&names->table, &stand_in->account, fd);
		close(fd);
	}
	return stand_in->account.out_of_memory ? NULL : &names->table;
}

/* A module is recorded as "[name]" or as the path of name.ko, perhaps compressed. */
static uint32_t owner_of(const struct uwc_kallsyms *table, const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path + (path[0] == '[');

	return uwc_kallsyms_owner(table, name, strcspn(name, ".]"));
}

/* The table may be from another boot, in which the kernel and each module lay elsewhere. */
static bool fit_view(const struct uwc_kallsyms *table, const struct unwcore_module_id *id,
		     struct uwc_kernel_view *view)
{
	if (id->anchor && *id->anchor && id->anchor_addr) {
		uint64_t found = uwc_kallsyms_address(table, id->anchor);

		view->slide = found - id->anchor_addr;
		view->owner = view->slide ? UWC_KERNEL_PROPER : UWC_ANY_OWNER;
		return found != 0;
	}
	view->owner = owner_of(table, id->path);
	if (view->owner == UWC_ANY_OWNER)
		return !strstr(id->path, ".ko") &&
		       (id->path[0] != '[' || !id->anchor_addr ||
			strncmp(id->path, "[kernel", strlen("[kernel")) == 0);
	if (id->anchor_addr && table->modules.items)
		view->slide = (table->modules.items[view->owner - 1].lowest_code & PAGE_MASK) -
			      (id->anchor_addr & PAGE_MASK);
	return true;
}

static void recall_view_or_find_kallsyms(struct uwc_binary *binary, void *context)
{
	struct view_search *search = context;
	const struct kernel_names *names = names_of(binary);
	struct stat status;

	/* Modules that differ only in their anchor share a build-id, and so this part. */
	search->is_known = names && names->viewer == search->module;
	if (search->is_known) {
		search->view = names->view;
		return;
	}

	int fd = open_kallsyms(binary, search->module);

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

static void fit_view_to_table(struct uwc_binary *stand_in, void *context)
{
	struct view_search *search = context;
	const struct uwc_kallsyms *table = table_of(stand_in, search->module);

	if (!table || !fit_view(table, &uwc_module_identity(search->module)->id, &search->view))
		search->view.holder = NULL;
}

static void keep_view(struct uwc_binary *binary, void *context)
{
	const struct view_search *search = context;
	struct kernel_names *names = names_of(binary);

	if (names) {
		names->viewer = search->module;
		names->view = search->view;
	}
}

/* False if out of memory. */
static bool search_stand_in(struct view_search *search)
{
	struct unwcore_module_id id = { .size = sizeof(id),
					.kind = UNWCORE_MODULE_KERNEL,
					.path = search->stand_in_path };

	return !id.path[0] ||
	       (unwcore_store_get_module(uwc_module_identity(search->module)->store, &id,
					 &search->view.holder) == 0 &&
		uwc_module_visit_for_naming(search->view.holder, fit_view_to_table, search));
}

bool uwc_kernel_find_view(const struct uwc_query *query, struct uwc_kernel_view *view)
{
	unwcore_module *module = query->frame.module;
	struct view_search search = { .module = module };
	bool succeeded = uwc_module_visit_for_naming(module, recall_view_or_find_kallsyms, &search);

	if (succeeded && !search.is_known)
		succeeded = search_stand_in(&search) &&
			    uwc_module_visit_for_naming(module, keep_view, &search);
	*view = search.view;
	return succeeded;
}

void uwc_name_in_kernel(struct uwc_binary *binary, const struct uwc_kernel_view *view,
			const struct uwc_query *query)
{
	const struct uwc_kallsyms *table = binary ? table_of(binary, query->frame.module) : NULL;
	const struct uwc_kernel_symbol *symbol =
		table ? uwc_kallsyms_find(table, uwc_query_address(query, 0) + view->slide) : NULL;
	struct unwcore_name name = { .unnamed = binary ? 0 : UNWCORE_UNNAMED_NO_KALLSYMS };

	if (symbol && (view->owner == UWC_ANY_OWNER || view->owner == symbol->owner)) {
		name.symbol = table->text.items + symbol->name;
		name.start = symbol->addr - view->slide;
	}
	uwc_names_add_mangled(query->names, query->index, name, query->options->flags);
}
