/* SPDX-License-Identifier: MIT */
/* Reading a symbol table, and indexing it by address. */
#include "binary/symtab.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "base/pages.h"
#include "base/strings.h"

#define MAX_SYMBOLS (64 << 20)
#define MAX_INSERTED 64

static size_t symbol_size(unsigned word_size)
{
	return word_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

void uwc_symtab_open(struct uwc_symtab *table, struct uwc_account *account, uint64_t file_off,
		     uint64_t count, const struct uwc_section *strings)
{
	const struct uwc_elf *file = strings->file;
	unsigned word_size = uwc_elf_word_size(file);
	const struct uwc_arch *arch = uwc_arch_by_elf(file->header.e_machine, word_size);

	if (!word_size || file_off >= file->size)
		return;
	*table = (struct uwc_symtab){
		.file = file,
		.account = account,
		.file_off = file_off,
		.count = UWC_MIN(UWC_MIN(count, MAX_SYMBOLS),
				 (file->size - file_off) / symbol_size(word_size)),
		.strings = *strings,
		.word_size = word_size,
		.mode_mask = arch ? arch->mode_mask : 0,
		.best_names.account = account,
	};
}

void uwc_symtab_open_section(struct uwc_symtab *table, struct uwc_account *account,
			     const struct uwc_elf *file, uint32_t section_type)
{
	struct uwc_section strings;
	GElf_Shdr header;

	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(file->elf, scn));)
		if (gelf_getshdr(scn, &header) && header.sh_type == section_type &&
		    !(header.sh_flags & SHF_COMPRESSED) &&
		    uwc_section_of(&strings, account, file,
				   elf_getscn(file->elf, header.sh_link))) {
			uwc_symtab_open(table, account, header.sh_offset,
					header.sh_size / symbol_size(uwc_elf_word_size(file)),
					&strings);
			return;
		}
}

void uwc_symtab_close(struct uwc_symtab *table)
{
	uwc_section_close(&table->strings);
	uwc_map_clear(&table->best_names, NULL);
	uwc_free_pages(table->functions.items,
		       table->functions.capacity * sizeof(table->functions.items[0]));
	free(table->labels.items);
	free(table->marks.items);
	free(table->function_labels.items);
	uwc_free_pages(table->slices.items,
		       table->slices.capacity * sizeof(table->slices.items[0]));
}

static inline struct uwc_raw_symbol decode(const uint8_t *record, unsigned word_size)
{
	if (word_size == 8)
		return (struct uwc_raw_symbol){ uwc_le64(record + 8), uwc_le64(record + 16),
						uwc_le32(record), uwc_le16(record + 6), record[4] };
	return (struct uwc_raw_symbol){ uwc_le32(record + 4), uwc_le32(record + 8),
					uwc_le32(record), uwc_le16(record + 14), record[12] };
}

bool uwc_symtab_read(const struct uwc_symtab *table, struct uwc_section *loaded, uint64_t index,
		     struct uwc_raw_symbol *symbol)
{
	size_t size = symbol_size(table->word_size);
	uint8_t record[sizeof(Elf64_Sym)];

	if (!table->file || !uwc_section_copy(loaded, table->file_off + index * size, record, size))
		return false;
	*symbol = decode(record, table->word_size);
	return true;
}

const char *uwc_symtab_string(struct uwc_symtab *table, uint32_t name)
{
	const char *text = uwc_section_string(&table->strings, name);

	return text && *text ? text : NULL;
}

/* How many bytes of code follow a symbol in its section, or without those, in its segment. */
static uint64_t code_after(const struct uwc_symtab *table, uint16_t section, uint64_t vaddr)
{
	Elf *elf = table->file->elf;
	Elf_Scn *scn = section < SHN_LORESERVE ? elf_getscn(elf, section) : NULL;
	GElf_Shdr header;
	GElf_Phdr segment;

	if (scn && gelf_getshdr(scn, &header))
		return header.sh_flags & SHF_EXECINSTR && vaddr - header.sh_addr < header.sh_size
			       ? header.sh_size - (vaddr - header.sh_addr)
			       : 0;
	for (int i = 0; i < UWC_MAX_NEIGHBOURS && gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
		    vaddr - segment.p_vaddr < segment.p_memsz)
			return segment.p_memsz - (vaddr - segment.p_vaddr);
	return 0;
}

/* RISC-V's may go on with the name of an instruction set, as in $xrv64i2p1_m2p0. */
static bool is_mapping_symbol(const char *name)
{
	return name[0] == '$' && name[1] && strchr("adtx", name[1]) &&
	       (!name[2] || name[2] == '.' || uwc_starts_with(name, "$xrv"));
}

/* A symbol with no type or no size: hand-written code, a mapping symbol, or a tool's marker. */
static bool add_doubtful(struct uwc_symtab *table, const struct uwc_raw_symbol *symbol,
			 struct uwc_code_symbol entry)
{
	uint64_t room =
		symbol->section == SHN_ABS ? 0 : code_after(table, symbol->section, entry.start);
	const char *name = room ? uwc_symtab_string(table, symbol->name) : NULL;

	if (!name || name[0] == '.')
		return true;
	if (entry.size && !is_mapping_symbol(name))
		return UWC_ARRAY_ADD(table->account, table->functions, entry);
	entry.size = UWC_MIN(room, UINT32_MAX);
	if (!is_mapping_symbol(name))
		return UWC_ARRAY_ADD(table->account, table->labels, entry) &&
		       (!uwc_label_is_function(&entry) ||
			UWC_ARRAY_ADD(table->account, table->function_labels, entry.start));
	entry.start &= ~(uint64_t)table->mode_mask;
	entry.is_data = name[1] == 'd';
	entry.mode = name[1] == 't' ? table->mode_mask : 0;
	return UWC_ARRAY_ADD(table->account, table->marks, entry);
}

static bool add_symbol(void *context, const uint8_t *record, uint64_t index)
{
	struct uwc_symtab *table = context;
	struct uwc_raw_symbol symbol = decode(record, table->word_size);
	unsigned type = GELF_ST_TYPE(symbol.info);
	bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;

	if (!uwc_may_take_step(table->account, index))
		return false;
	if (symbol.section == SHN_UNDEF || !symbol.name || (!is_function && type != STT_NOTYPE))
		return true;

	/* Made in place, which spares a stall in copying it. The list has room for every symbol. */
	struct uwc_code_symbol *entry = &table->functions.items[table->functions.count];
	uint8_t mode = is_function ? symbol.value & table->mode_mask : 0;

	*entry = (struct uwc_code_symbol){ .start = symbol.value - mode,
					   .size = UWC_MIN(symbol.size, UINT32_MAX),
					   .name = symbol.name,
					   .index = index,
					   .info = symbol.info,
					   .mode = mode };
	if (!is_function || !entry->size)
		return add_doubtful(table, &symbol, *entry);
	table->functions.count++;
	return true;
}

static void mark_nested(struct uwc_code_symbol *entries, size_t count)
{
	uint64_t reach = 0;
	uint64_t earlier_reach = 0;

	for (size_t i = 0; i < count; i++) {
		if (i > 0 && entries[i].start != entries[i - 1].start)
			earlier_reach = reach;
		entries[i].nested = entries[i].start < earlier_reach;
		reach = UWC_MAX(reach, entries[i].start + entries[i].size);
	}
}

static size_t slice_of(const struct uwc_symtab *table, uint64_t vaddr)
{
	return (vaddr - table->first_start) >> table->slice_bits;
}

/* Makes about one slice for each function, and sets each to how many start up to its end. */
static bool count_slices(struct uwc_symtab *table)
{
	const struct uwc_code_symbol *entries = table->functions.items;
	size_t count = table->functions.count;
	uint64_t first = UINT64_MAX;
	uint64_t last = 0;

	for (size_t i = 0; i < count; i++) {
		first = UWC_MIN(first, entries[i].start);
		last = UWC_MAX(last, entries[i].start);
	}
	table->first_start = first;
	while ((last - first) >> table->slice_bits > count)
		table->slice_bits++;

	size_t slice_count = slice_of(table, last) + 2;

	if (!UWC_ARRAY_RESERVE(table->account, table->slices, slice_count))
		return false;

	uint32_t *slices = memset(table->slices.items, 0, slice_count * sizeof(slices[0]));

	for (size_t i = 0; i < count; i++)
		slices[slice_of(table, entries[i].start)]++;
	for (size_t i = 1; i < slice_count; i++)
		slices[i] += slices[i - 1];
	table->slices.count = slice_count;
	return true;
}

static bool sort_slice(struct uwc_code_symbol *entries, size_t count)
{
	if (count > MAX_INSERTED)
		return uwc_sort_by_key(entries, count, sizeof(entries[0]));
	for (size_t i = 1; i < count; i++) {
		struct uwc_code_symbol entry = entries[i];
		size_t at = i;

		for (; at > 0 && entries[at - 1].start > entry.start; at--)
			entries[at] = entries[at - 1];
		entries[at] = entry;
	}
	return true;
}

/* Slices spare a large table most of the cache misses of sorting, and of a binary search. */
static bool sort_functions(struct uwc_symtab *table)
{
	struct uwc_code_symbol *found = table->functions.items;
	size_t count = table->functions.count;

	if (count == 0)
		return true;

	struct uwc_code_symbol *entries =
		count_slices(table) ? calloc(count, sizeof(*entries)) : NULL;
	uint32_t *slices = table->slices.items;
	bool sorted = true;

	if (!uwc_allocated(table->account, entries))
		return false;
	for (size_t i = count; i-- > 0 && (sorted = uwc_may_take_step(table->account, i));)
		entries[--slices[slice_of(table, found[i].start)]] = found[i];
	uwc_free_pages(found, table->functions.capacity * sizeof(*found));
	uwc_charge(table->account, table->functions.capacity * sizeof(*entries),
		   count * sizeof(*entries));
	table->functions.items = entries;
	table->functions.capacity = count;
	for (size_t i = 0; i + 1 < table->slices.count && sorted; i++)
		sorted = uwc_may_take_step(table->account, i) &&
			 sort_slice(entries + slices[i], slices[i + 1] - slices[i]);
	return uwc_allocated(table->account, sorted);
}

static size_t functions_up_to(const struct uwc_symtab *table, uint64_t vaddr)
{
	const struct uwc_code_symbol *entries = table->functions.items;

	if (table->functions.count == 0 || vaddr < table->first_start)
		return 0;

	uint64_t slice = (vaddr - table->first_start) >> table->slice_bits;

	if (slice >= table->slices.count - 1)
		return table->functions.count;

	const uint32_t *bounds = &table->slices.items[slice];

	return bounds[0] + uwc_count_up_to(entries + bounds[0], bounds[1] - bounds[0],
					   sizeof(entries[0]), vaddr);
}

void uwc_symtab_index(struct uwc_symtab *table)
{
	struct uwc_account *account = table->account;

	if (table->indexed || !table->file)
		return;
	table->indexed = true;
	if (UWC_ARRAY_RESERVE(account, table->functions, table->count) &&
	    uwc_elf_each_record(table->file, table->file_off, table->count,
				symbol_size(table->word_size), add_symbol, table) &&
	    sort_functions(table) && UWC_ARRAY_SORT(account, table->labels) &&
	    UWC_ARRAY_SORT(account, table->marks) &&
	    UWC_ARRAY_SORT(account, table->function_labels))
		mark_nested(table->functions.items, table->functions.count);
	else
		table->functions.count = table->labels.count = table->marks.count =
			table->function_labels.count = 0;
}

const struct uwc_code_symbol *uwc_symtab_function_at(const struct uwc_symtab *table, uint64_t vaddr)
{
	const struct uwc_code_symbol *entries = table->functions.items;
	size_t at = functions_up_to(table, vaddr);

	for (unsigned steps = 0; at-- > 0 && steps < UWC_MAX_NEIGHBOURS; steps++) {
		if (vaddr - entries[at].start < entries[at].size)
			return &entries[at];
		if (!entries[at].nested && at > 0 && entries[at - 1].start != entries[at].start)
			break;
	}
	return NULL;
}

const struct uwc_code_symbol *uwc_symtab_function_before(const struct uwc_symtab *table,
							 uint64_t vaddr)
{
	size_t count = functions_up_to(table, vaddr);

	return count ? &table->functions.items[count - 1] : NULL;
}

const struct uwc_code_symbol *uwc_symtab_label_before(const struct uwc_symtab *table,
						      uint64_t vaddr)
{
	size_t count = UWC_ARRAY_UP_TO(table->labels, vaddr);

	return count ? &table->labels.items[count - 1] : NULL;
}

struct uwc_range uwc_symtab_gap(const struct uwc_symtab *table, uint64_t vaddr)
{
	const struct uwc_code_symbol *entries = table->functions.items;
	size_t count = functions_up_to(table, vaddr);
	struct uwc_range gap = { 0, UINT64_MAX };

	if (count < table->functions.count)
		gap.end = entries[count].start;
	for (size_t at = count; at-- > 0 && count - at <= UWC_MAX_NEIGHBOURS;) {
		gap.start = UWC_MAX(gap.start, entries[at].start + entries[at].size);
		if (!entries[at].nested && at > 0 && entries[at - 1].start != entries[at].start)
			break;
	}
	count = UWC_ARRAY_UP_TO(table->function_labels, vaddr);
	if (count > 0)
		gap.start = UWC_MAX(gap.start, table->function_labels.items[count - 1]);
	if (count < table->function_labels.count)
		gap.end = UWC_MIN(gap.end, table->function_labels.items[count]);
	return gap;
}
