/* SPDX-License-Identifier: MIT */
/* Filling a table of kernel symbols, and finding functions in it. */
#include "names/kernel/kallsyms.h"

#include <stdlib.h>

#include "base/strings.h"

#define MAX_ALIASES 256
#define MAX_MODULE_NAME 128 /* the kernel allows 56 bytes */
#define PAGE 4096
/* Symbols have no sizes. Beyond this, the next symbol is too far to be the function's end. */
#define MAX_FUNCTION_BYTES (1 << 20)

static bool is_code(char type)
{
	return type == 't' || type == 'T' || type == 'w' || type == 'W';
}

static inline bool add_text(struct uwc_kallsyms *table, struct uwc_account *account,
			    const char *text, size_t length, uint32_t *offset)
{
	if (!UWC_ARRAY_RESERVE(account, table->text, length + 1))
		return false;
	*offset = table->text.count;
	memcpy(table->text.items + *offset, text, length);
	table->text.items[*offset + length] = '\0';
	table->text.count += length + 1;
	return true;
}

static uint64_t key_of_module(const char *name, size_t length)
{
	char plain[MAX_MODULE_NAME];

	length = UWC_MIN(length, sizeof(plain));
	for (size_t i = 0; i < length; i++)
		plain[i] = (char)(name[i] == '-' ? '_' : name[i]);
	return uwc_hash(plain, length);
}

uint32_t uwc_kallsyms_owner(const struct uwc_kallsyms *table, const char *name, size_t length)
{
	void *owner = uwc_map_find(&table->owners, key_of_module(name, length), NULL, NULL);

	return owner ? (uintptr_t)owner : UWC_ANY_OWNER;
}

/* Unless the file was sorted, a module's lines are together. */
static bool is_latest_module(const struct uwc_kallsyms *table, const char *name, size_t length)
{
	size_t count = table->modules.count;
	const char *latest =
		count ? table->text.items + table->modules.items[count - 1].name : NULL;

	return latest && strncmp(latest, name, length) == 0 && !latest[length];
}

bool uwc_kallsyms_add_owner(struct uwc_kallsyms *table, struct uwc_account *account,
			    const char *name, size_t length, uint16_t *owner)
{
	struct uwc_kernel_owner module = { .lowest_code = UINT64_MAX };
	uint32_t known = is_latest_module(table, name, length)
				 ? table->modules.count
				 : uwc_kallsyms_owner(table, name, length);

	*owner = known == UWC_ANY_OWNER ? table->modules.count : known;
	if (known != UWC_ANY_OWNER || *owner == UINT16_MAX)
		return true;
	++*owner;
	table->owners.account = account;
	return add_text(table, account, name, length, &module.name) &&
	       UWC_ARRAY_ADD(account, table->modules, module) &&
	       /* NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds the number itself */
	       uwc_map_add(&table->owners, key_of_module(name, length), (void *)(uintptr_t)*owner);
}

static void note_bound(struct uwc_kallsyms *table, const char *name, uint64_t addr)
{
	if (strcmp(name, "_text") == 0)
		table->image_start = addr;
	else if (strcmp(name, "_stext") == 0)
		table->text_start = addr;
	else if (strcmp(name, "_etext") == 0)
		table->text_end = addr;
	else if (strcmp(name, "_edata") == 0)
		table->data_end = addr;
}

bool uwc_kallsyms_add(struct uwc_kallsyms *table, struct uwc_account *account,
		      struct uwc_kernel_symbol symbol, const char *name, size_t length)
{
	if (!add_text(table, account, name, length, &symbol.name))
		return false;
	if (symbol.owner && is_code(symbol.type)) {
		uint64_t *lowest = &table->modules.items[symbol.owner - 1].lowest_code;

		*lowest = UWC_MIN(*lowest, symbol.addr);
	} else if (length < sizeof("_etext") && name[0] == '_' && !symbol.owner) {
		note_bound(table, uwc_kallsyms_name(table, &symbol), symbol.addr);
	}
	return UWC_ARRAY_ADD(account, table->symbols, symbol);
}

/* The kernel proper comes sorted and first, so mostly only the modules' symbols need sorting. */
bool uwc_kallsyms_sort(struct uwc_kallsyms *table, struct uwc_account *account)
{
	struct uwc_kernel_symbol *symbols = table->symbols.items;
	size_t count = table->symbols.count;
	size_t first = 0;

	while (first < count && symbols[first].owner == UWC_KERNEL_PROPER)
		first++;
	if (first < count && !uwc_allocated(account, uwc_sort_by_key(symbols + first, count - first,
								     sizeof(symbols[0]))))
		return false;
	return UWC_ARRAY_SORT(account, table->symbols);
}

void uwc_kallsyms_clear(struct uwc_kallsyms *table)
{
	free(table->symbols.items);
	free(table->modules.items);
	uwc_map_clear(&table->owners, NULL);
	free(table->text.items);
	*table = (struct uwc_kallsyms){ 0 };
}

uint64_t uwc_kallsyms_address(const struct uwc_kallsyms *table, const char *name)
{
	uint64_t found = 0;

	/* perf's anchors need no search. */
	if (strcmp(name, "_text") == 0)
		return table->image_start;
	if (strcmp(name, "_stext") == 0)
		return table->text_start;
	for (size_t i = 0; i < table->symbols.count; i++) {
		const struct uwc_kernel_symbol *symbol = &table->symbols.items[i];

		if (symbol->owner != UWC_KERNEL_PROPER ||
		    strcmp(uwc_kallsyms_name(table, symbol), name) != 0)
			continue;
		if (found && found != symbol->addr)
			return 0;
		found = symbol->addr;
	}
	return found;
}

bool uwc_kallsyms_has(const struct uwc_kallsyms *table, const char *name, uint64_t addr)
{
	const struct uwc_kernel_symbol *symbols = table->symbols.items;
	size_t count = UWC_ARRAY_UP_TO(table->symbols, addr);

	for (size_t at = count; at-- > 0 && symbols[at].addr == addr && count - at < MAX_ALIASES;)
		if (strcmp(uwc_kallsyms_name(table, &symbols[at]), name) == 0)
			return true;
	return false;
}

/* The linker script's names for the bounds of sections, such as _stext and __entry_text_start. */
static bool is_marker(const char *name)
{
	return name[0] == '_' &&
	       (uwc_ends_with(name, "text") || uwc_ends_with(name, "text_start") ||
		uwc_ends_with(name, "text_end"));
}

/* Higher is better. The shorter name makes __x64_sys_getpid win over __ia32_sys_getpid. */
static uint64_t merit(const struct uwc_kallsyms *table, const struct uwc_kernel_symbol *symbol)
{
	const char *name = uwc_kallsyms_name(table, symbol);
	uint64_t score = is_code(symbol->type);

	score = score << 1 | !is_marker(name);
	score = score << 1 | (symbol->type == 'T');
	score = score << 16 | (UINT16_MAX - strspn(name, "_") % UINT16_MAX);
	return score << 16 | (UINT16_MAX - strlen(name) % UINT16_MAX);
}

/* The order of the lines has no say. */
static bool is_better(const struct uwc_kallsyms *table, const struct uwc_kernel_symbol *symbol,
		      const struct uwc_kernel_symbol *rival)
{
	uint64_t own = merit(table, symbol), other = merit(table, rival);

	return own > other || (own == other && strcmp(uwc_kallsyms_name(table, symbol),
						      uwc_kallsyms_name(table, rival)) < 0);
}

/* Whether the next symbol shows where this one ends. */
static bool ends_at(const struct uwc_kallsyms *table, const struct uwc_kernel_symbol *symbol,
		    const struct uwc_kernel_symbol *next)
{
	if (!next || next->owner != symbol->owner || next->addr - symbol->addr > MAX_FUNCTION_BYTES)
		return false;
	if (symbol->owner == UWC_KERNEL_PROPER)
		return true;

	/* BPF programs and trampolines come and go, so others may have lain between two of them. */
	const char *owner = table->text.items + table->modules.items[symbol->owner - 1].name;

	return strcmp(owner, "bpf") != 0 && !uwc_starts_with(owner, "__builtin__");
}

const struct uwc_kernel_symbol *uwc_kallsyms_find(const struct uwc_kallsyms *table, uint64_t addr)
{
	const struct uwc_kernel_symbol *symbols = table->symbols.items;
	size_t count = UWC_ARRAY_UP_TO(table->symbols, addr);

	if (count == 0)
		return NULL;

	const struct uwc_kernel_symbol *best = &symbols[count - 1];
	const struct uwc_kernel_symbol *next = count < table->symbols.count ? best + 1 : NULL;

	for (size_t at = count - 1;
	     at-- > 0 && symbols[at].addr == best->addr && count - at < MAX_ALIASES;)
		if (is_better(table, &symbols[at], best))
			best = &symbols[at];

	const char *name = uwc_kallsyms_name(table, best);

	if (!is_code(best->type) || strcmp(name, "_etext") == 0 || strcmp(name, "_einittext") == 0)
		return NULL;
	/* With no end in sight, a function reaches to the end of the next page. */
	return ends_at(table, best, next) || addr - best->addr < 2 * PAGE - best->addr % PAGE
		       ? best
		       : NULL;
}
