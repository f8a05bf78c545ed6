/* SPDX-License-Identifier: MIT */
/* Parsing lines of the form "ADDRESS TYPE NAME<tab>[MODULE]", and finding functions among them. */
#include "names/kallsyms.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/bytes.h"
#include "base/io.h"

#define MAX_KALLSYMS_BYTES (256 << 20)
#define BUFFER_BYTES 32768 /* also the longest line */
/* On the low and on the high side. */
#define USUAL_LINE_BYTES 38
#define USUAL_NAME_BYTES 24
#define MAX_ALIASES 256
#define PAGE 4096
/* Symbols have no sizes. Beyond this, the next symbol is too far to be the function's end. */
#define MAX_FUNCTION_BYTES (1 << 20)

static bool is_code(char type)
{
	return type == 't' || type == 'T' || type == 'w' || type == 'W';
}

static bool add_text(struct uwc_kallsyms *table, struct uwc_account *account, const char *text,
		     size_t length, uint32_t *offset)
{
	if (!UWC_ARRAY_RESERVE(account, table->text, length + 1))
		return false;
	*offset = table->text.count;
	memcpy(table->text.items + *offset, text, length);
	table->text.items[*offset + length] = '\0';
	table->text.count += length + 1;
	return true;
}

static bool is_module(const struct uwc_kallsyms *table, uint32_t owner, const char *name,
		      size_t length)
{
	const char *known = table->text.items + table->modules.items[owner - 1].name;

	for (size_t i = 0; i < length; i++)
		if (!known[i] || (known[i] != name[i] && (known[i] != '_' || name[i] != '-')))
			return false;
	return !known[length];
}

uint32_t uwc_kallsyms_owner(const struct uwc_kallsyms *table, const char *name, size_t length)
{
	for (uint32_t owner = 1; owner <= table->modules.count; owner++)
		if (is_module(table, owner, name, length))
			return owner;
	return UWC_ANY_OWNER;
}

/* A module's lines are together, so only the latest module is a candidate. */
static bool select_module(struct uwc_kallsyms *table, struct uwc_account *account, const char *name,
			  size_t length)
{
	struct uwc_kernel_owner module = { .lowest_code = UINT64_MAX };
	size_t latest = table->modules.count;

	if (latest == UINT16_MAX || (latest && is_module(table, latest, name, length)))
		return true;
	return add_text(table, account, name, length, &module.name) &&
	       UWC_ARRAY_ADD(account, table->modules, module);
}

/* Eight digits at once, if all are as the kernel prints them. */
static inline bool parse_eight(const char *at, uint32_t *value)
{
	const uint64_t each = UINT64_C(0x0101010101010101);
	uint64_t text = uwc_le64((const uint8_t *)at);
	uint64_t digits = ((text & 0xf * each) + (text >> 6 & each) * 9) & 0xf * each;
	uint64_t letters = (digits + 6 * each) >> 4 & each;

	if (digits + '0' * each + letters * ('a' - '0' - 10) != text)
		return false;
	digits = (digits << 4 | digits >> 8) & UINT64_C(0x00ff00ff00ff00ff);
	digits = (digits << 8 | digits >> 16) & UINT64_C(0x0000ffff0000ffff);
	*value = (uint32_t)(digits << 16 | digits >> 32);
	return true;
}

/* Stops at the first byte that is no digit; every line ends in one. */
static const char *parse_hex(const char *at, const char *end, uint64_t *value)
{
	static const uint8_t digit_plus_one[256] = {
		['0'] = 1,  ['1'] = 2,	['2'] = 3,  ['3'] = 4,	['4'] = 5,  ['5'] = 6,
		['6'] = 7,  ['7'] = 8,	['8'] = 9,  ['9'] = 10, ['a'] = 11, ['b'] = 12,
		['c'] = 13, ['d'] = 14, ['e'] = 15, ['f'] = 16, ['A'] = 11, ['B'] = 12,
		['C'] = 13, ['D'] = 14, ['E'] = 15, ['F'] = 16,
	};
	uint64_t sum = 0;
	uint32_t high, low;

	if (end - at > 16 && parse_eight(at, &high) && parse_eight(at + 8, &low)) {
		sum = (uint64_t)high << 32 | low;
		at += 16;
	}
	for (unsigned digit; (digit = digit_plus_one[(uint8_t)*at]); at++)
		sum = sum << 4 | (digit - 1);
	*value = sum;
	return at;
}

/* `end` points to the line's newline. False if out of memory. */
static bool parse_line(struct uwc_kallsyms *table, struct uwc_account *account, const char *line,
		       const char *end)
{
	struct uwc_kernel_symbol symbol = { 0 };
	const char *at = parse_hex(line, end, &symbol.addr);

	end -= end > line && end[-1] == '\r';
	if (!symbol.addr || end - at < 4 || at[0] != ' ' || at[2] != ' ' || at[3] == '$' ||
	    at[1] == 'A' || at[1] == 'a')
		return true;

	const char *name = at + 3;
	const char *bracket = end[-1] == ']' ? memchr(name, '[', end - name) : NULL;

	symbol.type = at[1];
	if (bracket && bracket > name + 1) {
		if (!select_module(table, account, bracket + 1, end - bracket - 2))
			return false;

		uint64_t *lowest = &table->modules.items[table->modules.count - 1].lowest_code;

		if (is_code(symbol.type))
			*lowest = UWC_MIN(*lowest, symbol.addr);
		symbol.owner = table->modules.count;
		end = bracket - 1;
	}
	return add_text(table, account, name, end - name, &symbol.name) &&
	       UWC_ARRAY_ADD(account, table->symbols, symbol);
}

/* The kernel proper comes sorted and first, so mostly only the modules' symbols need sorting. */
static bool sort_symbols(struct uwc_kallsyms *table, struct uwc_account *account)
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

/* Growing the lists step by step would copy them and touch three times the memory. */
static bool reserve_for(struct uwc_kallsyms *table, struct uwc_account *account, int fd)
{
	struct stat status;

	if (fstat(fd, &status) != 0 || status.st_size > MAX_KALLSYMS_BYTES)
		return true;

	size_t lines = status.st_size / USUAL_LINE_BYTES;

	return UWC_ARRAY_RESERVE(account, table->symbols, lines) &&
	       UWC_ARRAY_RESERVE(account, table->text, lines * USUAL_NAME_BYTES);
}

bool uwc_kallsyms_read(struct uwc_kallsyms *table, struct uwc_account *account, int fd)
{
	char buffer[BUFFER_BYTES];
	size_t held = 0;
	int64_t got;

	if (!reserve_for(table, account, fd))
		return false;
	for (uint64_t offset = 0;
	     offset < MAX_KALLSYMS_BYTES &&
	     (got = uwc_read_at(fd, buffer + held, sizeof(buffer) - held, offset)) > 0;
	     offset += got) {
		const char *line = buffer;
		const char *limit = buffer + held + got;

		for (const char *end; (end = memchr(line, '\n', limit - line)); line = end + 1)
			if (!parse_line(table, account, line, end))
				return false;
		held = (size_t)(limit - line) % sizeof(buffer);
		memmove(buffer, line, held);
	}
	buffer[held] = '\n';
	return parse_line(table, account, buffer, buffer + held) && sort_symbols(table, account);
}

void uwc_kallsyms_clear(struct uwc_kallsyms *table)
{
	free(table->symbols.items);
	free(table->modules.items);
	free(table->text.items);
	*table = (struct uwc_kallsyms){ 0 };
}

uint64_t uwc_kallsyms_address(const struct uwc_kallsyms *table, const char *name)
{
	for (size_t i = 0; i < table->symbols.count; i++) {
		const struct uwc_kernel_symbol *symbol = &table->symbols.items[i];

		if (symbol->owner == UWC_KERNEL_PROPER &&
		    strcmp(table->text.items + symbol->name, name) == 0)
			return symbol->addr;
	}
	return 0;
}

static bool ends_with(const char *name, const char *suffix)
{
	size_t length = strlen(name);

	return length >= strlen(suffix) && strcmp(name + length - strlen(suffix), suffix) == 0;
}

/* The linker script's names for the bounds of sections, such as _stext and __entry_text_start. */
static bool is_marker(const char *name)
{
	return name[0] == '_' && (ends_with(name, "text") || ends_with(name, "text_start") ||
				  ends_with(name, "text_end"));
}

/* Higher is better. The shorter name makes __x64_sys_getpid win over __ia32_sys_getpid. */
static uint64_t merit(const struct uwc_kallsyms *table, const struct uwc_kernel_symbol *symbol)
{
	const char *name = table->text.items + symbol->name;
	uint64_t score = is_code(symbol->type);

	score = score << 1 | !is_marker(name);
	score = score << 1 | (symbol->type == 'T');
	score = score << 16 | (BUFFER_BYTES - strspn(name, "_"));
	return score << 16 | (BUFFER_BYTES - strlen(name));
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
		if (merit(table, &symbols[at]) >= merit(table, best))
			best = &symbols[at];

	const char *name = table->text.items + best->name;
	bool is_last =
		!next || next->owner != best->owner || next->addr - best->addr > MAX_FUNCTION_BYTES;

	if (!is_code(best->type) || strcmp(name, "_etext") == 0 || strcmp(name, "_einittext") == 0)
		return NULL;
	return !is_last || addr - best->addr < 2 * PAGE - best->addr % PAGE ? best : NULL;
}
