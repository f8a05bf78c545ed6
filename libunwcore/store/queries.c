/* SPDX-License-Identifier: MIT */
/* Each question about a module, under the lock of its binary. */
#include "store/queries.h"

#include "store/store.h"

#define LEAST_MAPPED_FILE_BYTES (8 << 20) /* see UNWCORE_STORE_MAP_DWARF */

/* False if memory has run out. `binary` may be NULL. */
static bool unlock(struct uwc_account *account, struct uwc_binary *binary)
{
	return uwc_allocated(account, uwc_module_unlock(binary));
}

struct uwc_module_traits uwc_module_traits(struct uwc_account *account, unwcore_module *module)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	struct uwc_module_traits traits = { 0 };

	if (binary)
		traits = (struct uwc_module_traits){ binary->arch, binary->entry, binary->file };
	unlock(account, binary);
	return traits;
}

struct uwc_segment uwc_module_segment(struct uwc_account *account, unwcore_module *module,
				      uint64_t vaddr)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	const struct uwc_segment *found = binary ? uwc_binary_segment(binary, vaddr) : NULL;
	struct uwc_segment segment = found ? *found : (struct uwc_segment){ .vaddr = vaddr };

	unlock(account, binary);
	return segment;
}

static bool find_vaddr(const struct uwc_binary *binary, struct uwc_row_query *query)
{
	if (!uwc_binary_vaddr(binary, query->file_off - query->is_return, &query->vaddr))
		return uwc_binary_vaddr(binary, query->file_off, &query->vaddr);
	query->vaddr += query->is_return;
	return true;
}

bool uwc_module_row_at(struct uwc_account *account, unwcore_module *module,
		       struct uwc_row_query *query, struct uwc_row *row)
{
	uwc_module_renew(account, module);

	struct uwc_binary *binary = uwc_module_lock(module);
	bool found;

	do {
		query->is_for_arch = binary && binary->arch == query->arch;
		query->has_vaddr = query->is_for_arch && find_vaddr(binary, query);
		found = query->has_vaddr &&
			uwc_rules_find(binary, query->vaddr - query->is_return, row);
	} while (uwc_module_await_file(&binary));
	query->expiry_ms = module->retry_at_ms;
	if (!found && query->has_vaddr && binary->view->lacks[UWC_RELATED_DEBUG])
		query->expiry_ms = binary->view->contents->related[UWC_RELATED_DEBUG].retry_at_ms;
	return unlock(account, binary) && found;
}

struct uwc_module_layout uwc_module_layout(struct uwc_account *account, unwcore_module *module)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	struct uwc_module_layout layout = { 0 };

	if (binary && binary->file) {
		layout.arch = binary->arch;
		layout.text = uwc_binary_text(binary);
		layout.plt = uwc_binary_plt(binary);
		for (size_t i = binary->segment_count; i-- > 0;)
			if (binary->segments[i].executable)
				layout.segment = binary->segments[i];
	}
	unlock(account, binary);
	return layout;
}

bool uwc_module_code_vaddr(struct uwc_account *account, unwcore_module *module,
			   const struct uwc_arch *arch, uint64_t file_off, bool *has_code,
			   uint64_t *vaddr)
{
	struct uwc_binary *binary = uwc_module_lock(module);

	*has_code = binary && binary->file && binary->arch == arch;

	bool found = !*has_code || uwc_binary_vaddr(binary, file_off, vaddr);

	return unlock(account, binary) && found;
}

bool uwc_module_rule(struct uwc_account *account, unwcore_module *module, uint64_t vaddr,
		     struct uwc_row *row)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	bool found;

	do
		found = binary && uwc_rules_find(binary, vaddr, row);
	while (uwc_module_await_file(&binary));
	return unlock(account, binary) && found;
}

bool uwc_module_table_entry(struct uwc_account *account, unwcore_module *module, uint64_t vaddr,
			    struct uwc_range *function)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	bool found;

	do
		found = binary && uwc_rules_function(binary, vaddr, function);
	while (uwc_module_await_file(&binary));
	return unlock(account, binary) && found;
}

bool uwc_module_vaddr(struct uwc_account *account, unwcore_module *module, uint64_t file_off,
		      uint64_t *vaddr)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	bool found = binary && uwc_binary_vaddr(binary, file_off, vaddr);

	return unlock(account, binary) && found;
}

bool uwc_module_symbol(struct uwc_account *account, unwcore_module *module, uint64_t vaddr,
		       struct uwc_symbol *symbol)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	bool found;

	do
		found = binary && uwc_binary_symbol(binary, vaddr, symbol);
	while (uwc_module_await_file(&binary));
	return unlock(account, binary) && found;
}

bool uwc_module_mapping_symbol(struct uwc_account *account, unwcore_module *module, uint64_t vaddr,
			       struct uwc_mapping_symbol *run)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	bool found;

	do
		found = binary && uwc_binary_mapping_symbol(binary, vaddr, run);
	while (uwc_module_await_file(&binary));
	return unlock(account, binary) && found;
}

bool uwc_module_plt_stub(struct uwc_account *account, unwcore_module *module, uint64_t vaddr,
			 struct uwc_plt_stub *stub)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	bool found = binary && uwc_binary_plt_stub(binary, vaddr, stub);

	return unlock(account, binary) && found;
}

size_t uwc_module_exports(struct uwc_account *account, unwcore_module *module, const char *name,
			  struct uwc_symbol *symbols, size_t capacity)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	size_t count = binary ? uwc_binary_exports(binary, name, symbols, capacity) : 0;

	return unlock(account, binary) ? count : 0;
}

size_t uwc_module_import_slots(struct uwc_account *account, unwcore_module *module,
			       const char *name, uint64_t *slots, size_t capacity)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	size_t count = binary ? uwc_binary_import_slots(binary, name, slots, capacity) : 0;

	return unlock(account, binary) ? count : 0;
}

size_t uwc_module_references(struct uwc_account *account, unwcore_module *module,
			     const struct uwc_reference_query *query, uint64_t *vaddrs,
			     size_t capacity)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	size_t count = binary ? uwc_binary_references(binary, query, vaddrs, capacity) : 0;

	return unlock(account, binary) ? count : 0;
}

size_t uwc_module_read(struct uwc_account *account, unwcore_module *module, uint64_t vaddr,
		       void *buffer, size_t size)
{
	struct uwc_binary *binary = uwc_module_lock(module);

	if (!uwc_allocated(account, binary))
		return 0;
	return uwc_module_unlock_and_read(account, binary, vaddr, buffer, size);
}

size_t uwc_module_plt_stubs(struct uwc_arena *arena, unwcore_module *module,
			    const struct uwc_plt_stub **stubs)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	size_t count = binary ? uwc_binary_plt_stubs(binary, stubs) : 0;

	*stubs = count ? uwc_arena_copy(arena, *stubs, count * sizeof(**stubs)) : NULL;
	return unlock(arena->account, binary) && *stubs ? count : 0;
}

size_t uwc_module_export_names(struct uwc_arena *arena, unwcore_module *module, uint64_t vaddr,
			       const char **names, size_t capacity)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	size_t count = binary ? uwc_binary_export_names(binary, vaddr, names, capacity) : 0;
	size_t copied = 0;

	while (copied < count && uwc_own_string(arena, &names[copied]))
		copied++;
	return unlock(arena->account, binary) ? copied : 0;
}

bool uwc_module_got_slot(struct uwc_account *account, unwcore_module *module, uint64_t vaddr,
			 struct uwc_got_slot *slot, struct uwc_arena *names)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	bool found = binary && uwc_binary_got_slot(binary, vaddr, slot);

	if (names)
		found = found && uwc_own_string(names, &slot->name);
	else
		slot->name = NULL;
	return unlock(account, binary) && found;
}

/* Mapped DWARF is not read through uwc_elf_read(), which would notice a change by itself. */
static bool has_mapped_file_changed(const struct uwc_binary *binary)
{
	const struct uwc_elf *files[] = { binary->file, binary->debug_file, binary->dwz_file };
	bool has_changed = false;

	if (binary->finder->options->flags & UNWCORE_STORE_MAP_DWARF)
		for (size_t i = 0; i < UWC_COUNT(files); i++)
			has_changed |= files[i] && files[i]->size >= LEAST_MAPPED_FILE_BYTES &&
				       uwc_elf_poll_changed(files[i]);
	return has_changed;
}

/* Parts that were built without a file would never ask whether it has come since. */
static bool are_parts_current(struct uwc_binary *binary)
{
	if (binary->view->lacks[UWC_RELATED_DEBUG])
		uwc_binary_debug_file(binary);
	if (binary->view->lacks[UWC_RELATED_DWZ])
		uwc_binary_dwz_file(binary);
	/* No part was being built, so the parts stay unless the search finds the file. */
	if (binary->view->wanted)
		binary->account.out_of_memory = false;
	return !binary->account.out_of_memory && !binary->view->must_repeat;
}

bool uwc_module_visit_for_naming(unwcore_module *module,
				 void (*visit)(struct uwc_binary *binary, void *context),
				 void *context)
{
	struct uwc_account account = { 0 };

	uwc_module_renew(&account, module);

	struct uwc_binary *binary =
		account.out_of_memory ? NULL : uwc_module_lock_for_naming(module);

	while (binary && has_mapped_file_changed(binary)) {
		uwc_module_unlock_and_evict(binary);
		binary = uwc_module_lock_for_naming(module);
	}
	do {
		if (binary && are_parts_current(binary))
			visit(binary, context);
	} while (uwc_module_await_file(&binary));
	return uwc_module_unlock(binary);
}
