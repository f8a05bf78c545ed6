/* SPDX-License-Identifier: MIT */
/* A parsed copy of /proc/kallsyms. */
#pragma once

#include "base/array.h"

#define UWC_KERNEL_PROPER 0 /* the owner of the symbols that are in no module */
#define UWC_ANY_OWNER UINT32_MAX

struct uwc_kernel_symbol {
	uint64_t addr;
	uint32_t name; /* an offset in `text` */
	uint16_t owner;
	char type;
};

struct uwc_kernel_owner {
	uint64_t lowest_code;
	uint32_t name;
};

/* A zeroed table is empty. */
struct uwc_kallsyms {
	UWC_ARRAY(struct uwc_kernel_symbol) symbols; /* by address */
	UWC_ARRAY(struct uwc_kernel_owner) modules;  /* owner N is at N - 1 */
	UWC_ARRAY(char) text;
};

/* Skips lines that are malformed or have a zeroed address. False if out of memory. */
bool uwc_kallsyms_read(struct uwc_kallsyms *table, struct uwc_account *account, int fd);
void uwc_kallsyms_clear(struct uwc_kallsyms *table);

/* The address of a symbol of the kernel proper, or 0. */
uint64_t uwc_kallsyms_address(const struct uwc_kallsyms *table, const char *name);
/* The owner for a module's name, in which '-' and '_' are alike; or UWC_ANY_OWNER. */
uint32_t uwc_kallsyms_owner(const struct uwc_kallsyms *table, const char *name, size_t length);
/* The function that holds `addr`, or NULL. */
const struct uwc_kernel_symbol *uwc_kallsyms_find(const struct uwc_kallsyms *table, uint64_t addr);
