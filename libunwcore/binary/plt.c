/* SPDX-License-Identifier: MIT */
/*
 * Finding PLT stubs. Linkers lay them out in many ways, but each stub computes the address of a GOT
 * slot from constants and jumps through it, so one sweep that evaluates instructions finds all.
 */
#include <gelf.h>

#include "base/bytes.h"
#include "binary/symbol_tables.h"
#include "tables/rules.h"

#define MAX_PLT_BYTES (16 << 20)
#define MAX_PLT_SECTIONS 8
/* Without section headers: how far to look on either side of a known address in the PLT. */
#define GUESSED_BYTES_PER_STUB 32

enum value_kind {
	VALUE_UNKNOWN,
	VALUE_CONSTANT,
	VALUE_IN_SLOT /* whatever the slot at `number` holds */
};

struct value {
	uint8_t kind;
	uint64_t number;
};

struct sweep {
	struct uwc_tables *tables;
	const struct uwc_arch *arch;
	struct uwc_bytes code;
	bool guessed; /* the code may hold ordinary functions too */
	struct value regs[UWC_INSN_REGS];
	uint64_t start; /* of the run of instructions being evaluated */
	bool is_entry;	/* it begins with a landing pad */
};

static bool add_term(const struct sweep *sweep, uint8_t reg, int64_t scale, uint64_t *sum)
{
	if (reg == UWC_NO_REG)
		return true;
	if (reg >= UWC_INSN_REGS || sweep->regs[reg].kind != VALUE_CONSTANT)
		return false;
	*sum += sweep->regs[reg].number * (uint64_t)scale;
	return true;
}

static struct value evaluate(const struct sweep *sweep, const struct uwc_op *op)
{
	const struct uwc_bytes *code = &sweep->code;
	uint64_t sum = op->imm;

	if (op->kind == UWC_OP_SET && op->base < UWC_INSN_REGS && op->index == UWC_NO_REG && !sum)
		return sweep->regs[op->base];
	if ((op->kind != UWC_OP_SET && op->kind != UWC_OP_LOAD) ||
	    !add_term(sweep, op->base, 1, &sum) || !add_term(sweep, op->index, op->scale, &sum))
		return (struct value){ VALUE_UNKNOWN, 0 };
	if (sweep->arch->word_size == 4)
		sum = (uint32_t)sum;
	if (op->kind == UWC_OP_SET)
		return (struct value){ VALUE_CONSTANT, sum };
	/* A literal beside the stub. */
	if (op->width == 4 && code->size >= 4 && sum - code->vaddr <= code->size - 4)
		return (struct value){ VALUE_CONSTANT, uwc_le32(code->data + (sum - code->vaddr)) };
	return (struct value){ VALUE_IN_SLOT, sum };
}

static void execute(struct sweep *sweep, const struct uwc_insn *insn)
{
	for (size_t i = 0; i < insn->op_count; i++) {
		const struct uwc_op *op = &insn->ops[i];

		if (op->kind != UWC_OP_STORE && op->kind != UWC_OP_COMPARE &&
		    op->reg < UWC_INSN_REGS)
			sweep->regs[op->reg] = evaluate(sweep, op);
	}
	for (uint64_t rest = insn->clobbers; rest; rest &= rest - 1) {
		unsigned reg = __builtin_ctzll(rest);

		if (reg < UWC_MAX_REGS)
			sweep->regs[reg].kind = VALUE_UNKNOWN;
	}
}

static void restart(struct sweep *sweep, uint64_t vaddr)
{
	memset(sweep->regs, 0, sizeof(sweep->regs));
	sweep->start = vaddr;
	sweep->is_entry = false;
}

static bool is_stub_slot(const struct sweep *sweep, uint64_t vaddr)
{
	const struct uwc_tables *tables = sweep->tables;
	size_t count = UWC_LIST_UP_TO(tables->relocs, vaddr);
	const struct uwc_reloc *reloc = count ? &tables->relocs.items[count - 1] : NULL;

	return reloc && reloc->vaddr == vaddr &&
	       (!sweep->guessed || reloc->type == sweep->arch->reloc_jump_slot);
}

/* Ends a run at a jump. False if out of memory. */
static bool take_jump(struct sweep *sweep, const struct uwc_insn *insn, uint64_t end)
{
	struct uwc_tables *tables = sweep->tables;
	struct value target = sweep->regs[UWC_REG_TARGET];

	if (insn->flags & UWC_INSN_INDIRECT) {
		struct uwc_stub stub = { sweep->start, end, target.number };

		return target.kind != VALUE_IN_SLOT || !is_stub_slot(sweep, stub.slot) ||
		       UWC_LIST_ADD(&tables->ledger, tables->stubs, stub);
	}
	if (sweep->is_entry)
		return UWC_LIST_ADD(&tables->ledger, tables->tails,
				    ((struct uwc_stub){ sweep->start, end, 0 }));
	/* What directly follows a stub and jumps to the PLT's head is its lazy-binding tail. */
	if (tables->stubs.count) {
		struct uwc_stub *last = &tables->stubs.items[tables->stubs.count - 1];

		if (last->end == sweep->start)
			last->end = end;
	}
	return true;
}

static bool sweep_code(struct sweep *sweep)
{
	struct uwc_bytes rest = sweep->code;

	restart(sweep, rest.vaddr);
	while (rest.size > 0) {
		struct uwc_insn insn;
		bool valid = sweep->arch->decode(rest, 0, &insn);
		size_t length = valid ? insn.length : UWC_MIN(sweep->arch->word_size, 4U);
		bool is_first = rest.vaddr == sweep->start;

		if (!valid && sweep->arch->code_align == 1)
			length = 1;
		length = UWC_MIN(length, rest.size);
		rest = (struct uwc_bytes){ rest.data + length, rest.size - length,
					   rest.vaddr + length };
		/* No stub is conditional, but the data and the fill between stubs can look so. */
		if (!valid || insn.flags & UWC_INSN_CONDITIONAL ||
		    (is_first &&
		     (insn.flags & (UWC_INSN_PADDING | UWC_INSN_ENTRY)) == UWC_INSN_PADDING)) {
			restart(sweep, rest.vaddr);
			continue;
		}
		sweep->is_entry |= is_first && insn.flags & UWC_INSN_ENTRY;
		execute(sweep, &insn);
		if ((insn.flow == UWC_FLOW_JUMP || insn.flow == UWC_FLOW_RETURN) &&
		    !take_jump(sweep, &insn, rest.vaddr))
			return false;
		if (insn.flow != UWC_FLOW_NEXT)
			restart(sweep, rest.vaddr);
	}
	return true;
}

static bool sweep_range(struct uwc_tables *tables, struct uwc_range range, bool guessed)
{
	struct sweep sweep = { .tables = tables, .arch = tables->binary->arch, .guessed = guessed };
	size_t size = UWC_MIN(range.end - range.start, MAX_PLT_BYTES);
	uint8_t *bytes = malloc(size);

	if (!uwc_fed(&tables->ledger, bytes))
		return false;
	sweep.code = (struct uwc_bytes){ bytes,
					 uwc_binary_read(tables->binary, range.start, bytes, size),
					 range.start };

	bool fed = sweep_code(&sweep);

	free(bytes);
	return fed;
}

static size_t plt_sections(Elf *elf, struct uwc_range *ranges)
{
	size_t count = 0;
	size_t names;
	GElf_Shdr header;

	if (elf_getshdrstrndx(elf, &names) != 0)
		return 0;
	for (Elf_Scn *scn = NULL; count < MAX_PLT_SECTIONS && (scn = elf_nextscn(elf, scn));) {
		if (!gelf_getshdr(scn, &header) || !(header.sh_flags & SHF_EXECINSTR) ||
		    header.sh_addr + header.sh_size <= header.sh_addr)
			continue;

		const char *name = elf_strptr(elf, names, header.sh_name);

		if (name && (strcmp(name, ".plt") == 0 || strncmp(name, ".plt.", 5) == 0 ||
			     strcmp(name, ".iplt") == 0))
			ranges[count++] = (struct uwc_range){ header.sh_addr,
							      header.sh_addr + header.sh_size };
	}
	return count;
}

/* Until it is bound, a jump slot points into the PLT: to its head, or just behind its stub. */
static size_t guess_plt(struct uwc_tables *tables, struct uwc_range *range)
{
	struct uwc_binary *binary = tables->binary;
	const struct uwc_reloc_table *table = &tables->dynamic.relocs[UWC_RELOCS_PLT];
	size_t word_size = tables->dynamic.word_size;
	uint8_t slot[8] = { 0 };
	uint8_t stored[8] = { 0 };

	if (!table->count ||
	    uwc_elf_read(binary->file, table->file_off, slot, word_size) != word_size ||
	    uwc_binary_read(binary, uwc_le64(slot), stored, word_size) != word_size)
		return 0;

	uint64_t inside = uwc_le64(stored) & ~(uint64_t)(GUESSED_BYTES_PER_STUB / 2 - 1);
	const struct uwc_segment *segment = uwc_binary_segment(binary, uwc_le64(stored));
	uint64_t reach = (UWC_MIN(table->count, MAX_PLT_BYTES) + 2) * GUESSED_BYTES_PER_STUB;

	if (!segment || !segment->executable)
		return 0;
	inside = UWC_MAX(inside, segment->vaddr);
	*range = (struct uwc_range){ inside - UWC_MIN(reach, inside - segment->vaddr),
				     inside + reach };
	return range->end > range->start;
}

static size_t plt_ranges(struct uwc_tables *tables, struct uwc_range *ranges, bool *guessed)
{
	size_t count = plt_sections(tables->binary->file->elf, ranges);

	*guessed = count == 0;
	return count ? count : guess_plt(tables, ranges);
}

static struct uwc_tables *tables_with_span(struct uwc_binary *binary)
{
	struct uwc_tables *tables = binary->file && binary->arch ? uwc_tables_of(binary) : NULL;
	struct uwc_range ranges[MAX_PLT_SECTIONS];
	bool guessed;

	if (!tables || !tables->dynamic.word_size)
		return NULL;
	if (!tables->knows_plt_span) {
		tables->knows_plt_span = true;
		tables->plt_start = UINT64_MAX;
		for (size_t i = plt_ranges(tables, ranges, &guessed); i-- > 0;) {
			tables->plt_start = UWC_MIN(tables->plt_start, ranges[i].start);
			tables->plt_end = UWC_MAX(tables->plt_end, ranges[i].end);
		}
	}
	return tables;
}

static bool load_stubs(struct uwc_tables *tables)
{
	struct uwc_range ranges[MAX_PLT_SECTIONS];
	bool guessed;

	if (tables->has_stubs)
		return true;
	if (!uwc_tables_load_relocs(tables))
		return false;
	tables->stubs.count = tables->tails.count = 0;
	for (size_t i = 0, count = plt_ranges(tables, ranges, &guessed); i < count; i++)
		if (!sweep_range(tables, ranges[i], guessed))
			return false;
	tables->has_stubs = UWC_LIST_SORT(&tables->ledger, tables->stubs) &&
			    UWC_LIST_SORT(&tables->ledger, tables->tails);
	return tables->has_stubs;
}

bool uwc_linkage_stub(struct uwc_binary *binary, uint64_t vaddr, struct uwc_stub *stub)
{
	struct uwc_tables *tables = tables_with_span(binary);

	if (!tables || vaddr < tables->plt_start || vaddr >= tables->plt_end || !load_stubs(tables))
		return false;

	size_t count = UWC_LIST_UP_TO(tables->stubs, vaddr);

	if (!count || vaddr >= tables->stubs.items[count - 1].end)
		return false;
	*stub = tables->stubs.items[count - 1];
	return true;
}

size_t uwc_linkage_stubs(struct uwc_binary *binary, const struct uwc_stub **stubs)
{
	struct uwc_tables *tables = tables_with_span(binary);

	*stubs = NULL;
	if (!tables || !load_stubs(tables))
		return 0;
	*stubs = tables->stubs.items;
	return tables->stubs.count;
}

static struct uwc_stub *tail_at(const struct uwc_tables *tables, uint64_t vaddr)
{
	size_t count = UWC_LIST_UP_TO(tables->tails, vaddr);

	return count && vaddr < tables->tails.items[count - 1].end ? &tables->tails.items[count - 1]
								   : NULL;
}

/* Until it is bound, a stub's slot points to its tail. */
static void give_tails_slots(struct uwc_tables *tables)
{
	for (size_t i = 0; i < tables->stubs.count; i++) {
		uint64_t slot = tables->stubs.items[i].slot;
		uint8_t stored[8] = { 0 };

		uwc_binary_read(tables->binary, slot, stored, tables->dynamic.word_size);

		struct uwc_stub *tail = tail_at(tables, uwc_le64(stored));

		if (tail && tail->start == uwc_le64(stored))
			tail->slot = slot;
	}
	tables->tails_have_slots = true;
}

bool uwc_tables_tail(struct uwc_tables *tables, uint64_t vaddr, struct uwc_stub *tail)
{
	if (vaddr < tables->plt_start || vaddr >= tables->plt_end || !tables->has_stubs)
		return false;

	const struct uwc_stub *found = tail_at(tables, vaddr);

	if (!found)
		return false;
	if (!tables->tails_have_slots)
		give_tails_slots(tables);
	*tail = *found;
	return tail->slot != 0;
}
