/* SPDX-License-Identifier: MIT */
/*
 * Naming kernel frames. The kernel takes tens of milliseconds to print its symbols, so the kernel
 * and all its modules share one table, which belongs to a stand-in module named after the file.
 */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "find/find.h"
#include "names/kallsyms.h"
#include "names/query.h"

#define PAGE_MASK (~UINT64_C(4095))

/* The symbols part of a KERNEL module: a stand-in has `table`, and any other has the rest. */
struct kernel_part {
	struct uwc_kallsyms table;
	bool has_table;
	const unwcore_module *searched; /* for which the next two hold */
	unwcore_module *holder;		/* NULL if there is no kallsyms */
	struct uwc_kernel_view view;
};

static void destroy(void *data)
{
	struct kernel_part *part = data;

	uwc_kallsyms_clear(&part->table);
	free(part);
}

/* NULL, with nothing locked, if out of memory. */
static struct kernel_part *lock_part(unwcore_module *module, struct uwc_binary **binary)
{
	*binary = uwc_module_lock(module);
	if (!*binary)
		return NULL;

	struct uwc_part *slot = &(*binary)->parts[UWC_PART_SYMBOLS];

	if (!slot->data) {
		struct kernel_part *part = calloc(1, sizeof(*part));

		if (!part) {
			uwc_module_unlock(*binary);
			return NULL;
		}
		*slot = (struct uwc_part){ part, destroy, sizeof(*part) };
	}
	return slot->data;
}

static int open_kallsyms(const unwcore_module *module)
{
	const struct uwc_identity *identity = uwc_module_identity(module);

	return uwc_find_kallsyms(uwc_store_finder(identity->store), &identity->id);
}

/* Leaves *holder NULL if there is no kallsyms. False if out of memory. */
static bool find_holder(const unwcore_module *module, unwcore_module **holder)
{
	int fd = open_kallsyms(module);
	struct stat status;
	char path[128];

	*holder = NULL;
	if (fd < 0)
		return true;

	bool known = fstat(fd, &status) == 0;

	close(fd);
	if (!known)
		return true;
	/* A file of /proc has no size, and no lasting time. */
	snprintf(path, sizeof(path), "[kallsyms %jx %jx %jx %jx]", (uintmax_t)status.st_dev,
		 (uintmax_t)status.st_ino, (uintmax_t)status.st_size,
		 status.st_size ? (uintmax_t)status.st_mtime : 0);

	struct unwcore_module_id id = { .size = sizeof(id),
					.kind = UNWCORE_MODULE_KERNEL,
					.path = path };

	return unwcore_store_get_module(uwc_module_identity(module)->store, &id, holder) == 0;
}

/* Locks the holder, with its table read. NULL, with nothing locked, if out of memory. */
static const struct uwc_kallsyms *lock_table(unwcore_module *holder, const unwcore_module *module,
					     struct uwc_binary **binary)
{
	struct kernel_part *part = lock_part(holder, binary);

	if (!part)
		return NULL;
	if (part->has_table)
		return &part->table;

	struct uwc_ledger ledger = { &(*binary)->parts[UWC_PART_SYMBOLS].bytes, false };
	int fd = open_kallsyms(module);

	if (fd < 0)
		return &part->table;
	part->has_table = uwc_kallsyms_read(&part->table, &ledger, fd);
	close(fd);
	if (part->has_table)
		return &part->table;
	uwc_kallsyms_clear(&part->table);
	*ledger.bytes = sizeof(*part);
	uwc_module_unlock(*binary);
	return NULL;
}

/* A module is recorded as "[name]" or as the path of name.ko, perhaps compressed. */
static uint32_t owner_of(const struct uwc_kallsyms *table, const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path + (path[0] == '[');

	return uwc_kallsyms_owner(table, name, strcspn(name, ".]"));
}

/* The table may be from another boot, in which the kernel and each module lay elsewhere. */
static struct uwc_kernel_view view_of(const struct uwc_kallsyms *table,
				      const struct unwcore_module_id *id)
{
	struct uwc_kernel_view view = { .owner = UWC_ANY_OWNER, .usable = true };

	if (id->anchor && *id->anchor && id->anchor_addr) {
		uint64_t found = uwc_kallsyms_address(table, id->anchor);

		view.usable = found != 0;
		view.slide = found - id->anchor_addr;
		if (view.slide)
			view.owner = UWC_KERNEL_PROPER;
		return view;
	}
	view.owner = owner_of(table, id->path);
	if (view.owner == UWC_ANY_OWNER)
		view.usable = !strstr(id->path, ".ko") &&
			      (id->path[0] != '[' || !id->anchor_addr ||
			       strncmp(id->path, "[kernel", strlen("[kernel")) == 0);
	else if (id->anchor_addr && table->modules.items)
		view.slide = (table->modules.items[view.owner - 1].lowest_code & PAGE_MASK) -
			     (id->anchor_addr & PAGE_MASK);
	return view;
}

static bool search(unwcore_module *module, struct kernel_part *found)
{
	struct uwc_binary *binary;

	if (!find_holder(module, &found->holder))
		return false;
	if (found->holder) {
		const struct uwc_kallsyms *table = lock_table(found->holder, module, &binary);

		if (!table)
			return false;
		found->view = view_of(table, &uwc_module_identity(module)->id);
		uwc_module_unlock(binary);
	}
	return true;
}

struct uwc_binary *uwc_kernel_lock(unwcore_module *module, struct uwc_kernel_view *view)
{
	struct uwc_binary *binary;
	struct kernel_part *part = lock_part(module, &binary);

	if (!part)
		return NULL;
	/* Modules that differ only in their anchor share a build-id, and so this part. */
	if (part->searched != module) {
		struct kernel_part found = { .searched = module };

		uwc_module_unlock(binary);
		if (!search(module, &found) || !(part = lock_part(module, &binary)))
			return NULL;
		part->searched = module;
		part->holder = found.holder;
		part->view = found.view;
	}
	*view = part->view;
	if (!view->usable)
		return binary;

	unwcore_module *holder = part->holder;

	uwc_module_unlock(binary);
	return lock_table(holder, module, &binary) ? binary : NULL;
}

int uwc_name_in_kernel(struct uwc_binary *binary, const struct uwc_kernel_view *view,
		       const struct uwc_query *query)
{
	const struct kernel_part *part = binary->parts[UWC_PART_SYMBOLS].data;
	const struct uwc_kernel_symbol *symbol = NULL;
	struct unwcore_name name = { 0 };

	if (view->usable)
		symbol = uwc_kallsyms_find(&part->table, uwc_query_address(query, 0) + view->slide);
	if (symbol && (view->owner == UWC_ANY_OWNER || view->owner == symbol->owner)) {
		name.symbol = part->table.text.items + symbol->name;
		name.start = symbol->addr - view->slide;
	}
	return uwc_names_add_mangled(query->names, query->index, name, query->options->flags);
}
