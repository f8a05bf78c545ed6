/* SPDX-License-Identifier: MIT */
/* The kernel's symbols by address: from a copy of /proc/kallsyms, or from an image. */
#pragma once

#include "base/array.h"
#include "base/map.h"

#define UWC_KERNEL_PROPER 0 /* the owner of the symbols that are in no module */
#define UWC_ANY_OWNER UINT32_MAX

struct uwc_kernel_symbol {
	uint64_t addr;
	uint32_t name; /* an offset in `text` */
	uint16_t owner;
	char type; /* nm's letter */
};

struct uwc_kernel_owner {
	uint64_t lowest_code;
	uint32_t name;
};

/* A zeroed table is empty. */
struct uwc_kallsyms {
	UWC_ARRAY(struct uwc_kernel_symbol) symbols; /* by address */
	UWC_ARRAY(struct uwc_kernel_owner) modules;  /* owner N is at N - 1 */
	struct uwc_map owners;			     /* by the hash of their names */
	UWC_ARRAY(char) text;
	/* The addresses of _text, _stext, _etext and _edata, or 0. */
	uint64_t image_start;
	uint64_t text_start;
	uint64_t text_end;
	uint64_t data_end;
};

/* These three fill a table, and are false if out of memory. */
bool uwc_kallsyms_add_owner(struct uwc_kallsyms *table, struct uwc_account *account,
			    const char *name, size_t length, uint16_t *owner);
bool uwc_kallsyms_add(struct uwc_kallsyms *table, struct uwc_account *account,
		      struct uwc_kernel_symbol symbol, const char *name, size_t length);
bool uwc_kallsyms_sort(struct uwc_kallsyms *table, struct uwc_account *account);
void uwc_kallsyms_clear(struct uwc_kallsyms *table);

static inline const char *uwc_kallsyms_name(const struct uwc_kallsyms *table,
					    const struct uwc_kernel_symbol *symbol)
{
	return table->text.items + symbol->name;
}

/* The address of a symbol of the kernel proper; 0 if there is none, or several. */
uint64_t uwc_kallsyms_address(const struct uwc_kallsyms *table, const char *name);
/* Whether a symbol of this name is at `addr`. */
bool uwc_kallsyms_has(const struct uwc_kallsyms *table, const char *name, uint64_t addr);
/* The owner for a module's name, in which '-' and '_' are alike; or UWC_ANY_OWNER. */
uint32_t uwc_kallsyms_owner(const struct uwc_kallsyms *table, const char *name, size_t length);
/* The function that holds `addr`, or NULL. */
const struct uwc_kernel_symbol *uwc_kallsyms_find(const struct uwc_kallsyms *table, uint64_t addr);
