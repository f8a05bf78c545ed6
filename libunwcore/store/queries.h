/* SPDX-License-Identifier: MIT */
/*
 * Questions about a module. Each locks its binary, copies the answer out and unlocks it, so the
 * caller holds no lock and no pointer into anything that can be evicted. If memory runs out, a
 * question finds nothing and marks the caller's account.
 */
#pragma once

#include "base/arena.h"
#include "binary/linkage.h"
#include "binary/references.h"
#include "store/jit.h"
#include "store/module.h"

struct uwc_module_traits {
	const struct uwc_arch *arch; /* NULL if unknown */
	uint64_t entry;		     /* the ELF entry point, or 0 */
	bool has_file;
};

/*
 * Searches again for a binary whose miss has expired, and is cheap otherwise. Returns true if it
 * was found, which changes the store's generation.
 */
bool uwc_module_renew(struct uwc_account *account, unwcore_module *module);

struct uwc_module_traits uwc_module_traits(struct uwc_account *account, unwcore_module *module);
/* The segment whose file contents hold `vaddr`; or an empty one at `vaddr`. */
struct uwc_segment uwc_module_segment(struct uwc_account *account, unwcore_module *module,
				      uint64_t vaddr);

/* What the unwinder needs of an address that it has not seen before. */
struct uwc_row_query {
	const struct uwc_arch *arch;
	uint64_t file_off;
	bool is_return; /* the byte before it counts, which is in the call */

	/* The answer. */
	bool is_for_arch; /* the module is code for `arch` */
	bool has_vaddr;
	uint64_t vaddr;
	int64_t expiry_ms; /* when a file that it lacks is sought again, or else INT64_MAX */
};

/* Does uwc_module_renew(), answers the query, and then does uwc_rules_find(). */
bool uwc_module_row_at(struct uwc_account *account, unwcore_module *module,
		       struct uwc_row_query *query, struct uwc_row *row);

/* Where a module's code is. Without a file, all is zero. */
struct uwc_module_layout {
	const struct uwc_arch *arch;
	struct uwc_segment segment; /* the first executable one */
	struct uwc_range text;	    /* as uwc_binary_text() */
	struct uwc_range plt;	    /* as uwc_binary_plt() */
};

struct uwc_module_layout uwc_module_layout(struct uwc_account *account, unwcore_module *module);
/*
 * Sets *has_code to whether the module has a file for `arch`. If so, returns whether that maps the
 * offset to a vaddr; otherwise true.
 */
bool uwc_module_code_vaddr(struct uwc_account *account, unwcore_module *module,
			   const struct uwc_arch *arch, uint64_t file_off, bool *has_code,
			   uint64_t *vaddr);
/* As uwc_rules_find(). */
bool uwc_module_rule(struct uwc_account *account, unwcore_module *module, uint64_t vaddr,
		     struct uwc_row *row);
/* As uwc_rules_function(). */
bool uwc_module_table_entry(struct uwc_account *account, unwcore_module *module, uint64_t vaddr,
			    struct uwc_range *function);

/* Each of these is as the uwc_binary_ function of the same name. */
bool uwc_module_vaddr(struct uwc_account *account, unwcore_module *module, uint64_t file_off,
		      uint64_t *vaddr);
bool uwc_module_symbol(struct uwc_account *account, unwcore_module *module, uint64_t vaddr,
		       struct uwc_symbol *symbol);
bool uwc_module_mapping_symbol(struct uwc_account *account, unwcore_module *module, uint64_t vaddr,
			       struct uwc_mapping_symbol *run);
bool uwc_module_plt_stub(struct uwc_account *account, unwcore_module *module, uint64_t vaddr,
			 struct uwc_plt_stub *stub);
size_t uwc_module_exports(struct uwc_account *account, unwcore_module *module, const char *name,
			  struct uwc_symbol *symbols, size_t capacity);
size_t uwc_module_import_slots(struct uwc_account *account, unwcore_module *module,
			       const char *name, uint64_t *slots, size_t capacity);
size_t uwc_module_references(struct uwc_account *account, unwcore_module *module,
			     const struct uwc_reference_query *query, uint64_t *vaddrs,
			     size_t capacity);
size_t uwc_module_read(struct uwc_account *account, unwcore_module *module, uint64_t vaddr,
		       void *buffer, size_t size);

/* These are too, but copy names and arrays into an arena, whose account is the caller's. */
size_t uwc_module_plt_stubs(struct uwc_arena *arena, unwcore_module *module,
			    const struct uwc_plt_stub **stubs);
size_t uwc_module_export_names(struct uwc_arena *arena, unwcore_module *module, uint64_t vaddr,
			       const char **names, size_t capacity);
/* Without `names`, the slot's name is left NULL. */
bool uwc_module_got_slot(struct uwc_account *account, unwcore_module *module, uint64_t vaddr,
			 struct uwc_got_slot *slot, struct uwc_arena *names);

/*
 * Calls `visit` with the module's binary for naming, which unwinding does not use. `visit` may take
 * long, but must not keep the binary or visit another. If it needed a file that had yet to be
 * sought, it is called again, and must then discard what it made before. False if memory ran out.
 */
bool uwc_module_visit_for_naming(unwcore_module *module,
				 void (*visit)(struct uwc_binary *binary, void *context),
				 void *context);
