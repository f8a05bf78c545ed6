/* SPDX-License-Identifier: MIT */
/*
 * Finding PLT stubs. Linkers lay them out in many ways, but each stub computes the address of a GOT
 * slot from constants and jumps through it, so one sweep that evaluates instructions finds all.
 */
#include <stdlib.h>

#include "base/bytes.h"
#include "base/strings.h"
#include "binary/linkage_tables.h"

#define MAX_PLT_BYTES (16 << 20)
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

struct plt_scan {
	struct uwc_linkage *linkage;
	const struct uwc_arch *arch;
	struct uwc_bytes code;
	struct value regs[UWC_INSN_REGS];
	uint64_t start; /* of the run of instructions being evaluated */
	bool is_entry;	/* it begins with a landing pad */
};

static bool add_term(const struct plt_scan *scan, uint8_t reg, int64_t scale, uint64_t *sum)
{
	if (reg == UWC_NO_REG)
		return true;
	if (reg >= UWC_INSN_REGS || scan->regs[reg].kind != VALUE_CONSTANT)
		return false;
	*sum += scan->regs[reg].number * (uint64_t)scale;
	return true;
}

static struct value evaluate(const struct plt_scan *scan, const struct uwc_op *op)
{
	const struct uwc_bytes *code = &scan->code;
	uint64_t sum = op->imm;

	if (op->kind == UWC_OP_SET && op->base < UWC_INSN_REGS && op->index == UWC_NO_REG && !sum)
		return scan->regs[op->base];
	if ((op->kind != UWC_OP_SET && op->kind != UWC_OP_LOAD) ||
	    !add_term(scan, op->base, 1, &sum) || !add_term(scan, op->index, op->scale, &sum))
		return (struct value){ VALUE_UNKNOWN, 0 };
	if (scan->arch->word_size == 4)
		sum = (uint32_t)sum;
	if (op->kind == UWC_OP_SET)
		return (struct value){ VALUE_CONSTANT, sum };
	/* A literal beside the stub. */
	if (op->width == 4 && code->size >= 4 && sum - code->vaddr <= code->size - 4)
		return (struct value){ VALUE_CONSTANT, uwc_le32(code->data + (sum - code->vaddr)) };
	return (struct value){ VALUE_IN_SLOT, sum };
}

static void execute(struct plt_scan *scan, const struct uwc_insn *insn)
{
	for (size_t i = 0; i < insn->op_count; i++) {
		const struct uwc_op *op = &insn->ops[i];

		if (op->kind != UWC_OP_STORE && op->kind != UWC_OP_COMPARE &&
		    op->reg < UWC_INSN_REGS)
			scan->regs[op->reg] = evaluate(scan, op);
	}
	for (uint64_t rest = insn->clobbers; rest; rest &= rest - 1) {
		unsigned reg = __builtin_ctzll(rest);

		if (reg < UWC_MAX_REGS)
			scan->regs[reg].kind = VALUE_UNKNOWN;
	}
}

static void restart(struct plt_scan *scan, uint64_t vaddr)
{
	memset(scan->regs, 0, sizeof(scan->regs));
	if (scan->arch->idioms.plt_uses_got_reg)
		scan->regs[scan->arch->idioms.got_reg] =
			(struct value){ VALUE_CONSTANT, scan->linkage->dynamic.got };
	scan->start = vaddr;
	scan->is_entry = false;
}

static bool is_stub_slot(const struct plt_scan *scan, uint64_t vaddr)
{
	const struct uwc_linkage *linkage = scan->linkage;
	size_t count = UWC_ARRAY_UP_TO(linkage->relocs, vaddr);
	const struct uwc_reloc *reloc = count ? &linkage->relocs.items[count - 1] : NULL;

	return reloc && reloc->vaddr == vaddr &&
	       (!linkage->is_plt_guessed || reloc->type == scan->arch->reloc_jump_slot);
}

/* Ends a run of instructions at a jump. */
static void take_jump(struct plt_scan *scan, const struct uwc_insn *insn, uint64_t end)
{
	struct uwc_linkage *linkage = scan->linkage;
	struct value target = scan->regs[UWC_REG_TARGET];
	struct uwc_plt_stub stub = { scan->start, end, 0 };
	size_t count = linkage->stubs.count;

	if (insn->flags & UWC_INSN_INDIRECT) {
		stub.slot = target.number;
		if (target.kind == VALUE_IN_SLOT && is_stub_slot(scan, stub.slot))
			(void)UWC_ARRAY_ADD(linkage->account, linkage->stubs, stub);
	} else if (scan->is_entry) {
		(void)UWC_ARRAY_ADD(linkage->account, linkage->tails, stub);
	} else if (count && linkage->stubs.items[count - 1].end == scan->start) {
		/* What follows a stub and jumps to the PLT's head is its lazy-binding tail. */
		linkage->stubs.items[count - 1].end = end;
	}
}

static void scan_code(struct plt_scan *scan)
{
	struct uwc_bytes rest = scan->code;

	restart(scan, rest.vaddr);
	while (rest.size > 0) {
		struct uwc_insn insn;
		bool valid = scan->arch->decode(rest, 0, &insn);
		size_t length = valid ? insn.length : scan->arch->base_mode_align;
		bool is_first = rest.vaddr == scan->start;

		length = UWC_MIN(length, rest.size);
		rest = (struct uwc_bytes){ rest.data + length, rest.size - length,
					   rest.vaddr + length };
		/* No stub is conditional, but the data and the fill between stubs can look so. */
		if (!valid || insn.flags & UWC_INSN_CONDITIONAL ||
		    (is_first &&
		     (insn.flags & (UWC_INSN_PADDING | UWC_INSN_ENTRY)) == UWC_INSN_PADDING)) {
			restart(scan, rest.vaddr);
			continue;
		}
		scan->is_entry |= is_first && insn.flags & UWC_INSN_ENTRY;
		execute(scan, &insn);
		if (insn.flow == UWC_FLOW_JUMP || insn.flow == UWC_FLOW_RETURN)
			take_jump(scan, &insn, rest.vaddr);
		if (insn.flow != UWC_FLOW_NEXT)
			restart(scan, rest.vaddr);
	}
}

static void scan_range(struct uwc_linkage *linkage, struct uwc_range range)
{
	size_t size = UWC_MIN(range.end - range.start, MAX_PLT_BYTES);
	uint8_t *bytes = malloc(size);

	if (!uwc_allocated(linkage->account, bytes))
		return;
	size = uwc_binary_read(linkage->binary, range.start, bytes, size);
	scan_code(&(struct plt_scan){ linkage, linkage->binary->arch,
				      .code = { bytes, size, range.start } });
	free(bytes);
}

static size_t plt_sections(const struct uwc_elf *file, struct uwc_range *ranges)
{
	size_t count = 0;
	GElf_Shdr header;

	for (Elf_Scn *scn = NULL;
	     count < UWC_MAX_PLT_SECTIONS && (scn = elf_nextscn(file->elf, scn));) {
		if (!gelf_getshdr(scn, &header) || !(header.sh_flags & SHF_EXECINSTR) ||
		    header.sh_addr + header.sh_size <= header.sh_addr)
			continue;

		const char *name = uwc_elf_section_name(file, &header);

		if (strcmp(name, ".plt") == 0 || uwc_starts_with(name, ".plt.") ||
		    strcmp(name, ".iplt") == 0)
			ranges[count++] = (struct uwc_range){ header.sh_addr,
							      header.sh_addr + header.sh_size };
	}
	return count;
}

/* Until it is bound, a jump slot points into the PLT: to its head, or just behind its stub. */
static size_t guess_plt(struct uwc_linkage *linkage, struct uwc_range *range)
{
	struct uwc_binary *binary = linkage->binary;
	const struct uwc_reloc_table *table = &linkage->dynamic.relocs[UWC_RELOCS_PLT];
	size_t word_size = linkage->dynamic.word_size;
	uint8_t slot[8] = { 0 };

	if (!table->count ||
	    uwc_elf_read(binary->file, table->file_off, slot, word_size) != word_size)
		return 0;

	uint64_t stored = uwc_binary_stored_word(binary, uwc_le64(slot));
	uint64_t inside = stored & ~(uint64_t)(GUESSED_BYTES_PER_STUB / 2 - 1);
	const struct uwc_segment *segment = uwc_binary_segment(binary, stored);
	uint64_t reach = (UWC_MIN(table->count, MAX_PLT_BYTES) + 2) * GUESSED_BYTES_PER_STUB;

	if (!stored || !segment || !segment->executable)
		return 0;
	inside = UWC_MAX(inside, segment->vaddr);
	*range = (struct uwc_range){ inside - UWC_MIN(reach, inside - segment->vaddr),
				     inside + reach };
	return range->end > range->start;
}

static struct uwc_linkage *linkage_with_plt(struct uwc_binary *binary)
{
	struct uwc_linkage *linkage = uwc_linkage_of_code(binary);

	if (linkage && !linkage->knows_plt) {
		size_t count = plt_sections(binary->file, linkage->plt);

		linkage->knows_plt = true;
		linkage->is_plt_guessed = count == 0;
		linkage->plt_count = count ? count : guess_plt(linkage, linkage->plt);
	}
	return linkage;
}

struct uwc_range uwc_binary_plt(struct uwc_binary *binary)
{
	const struct uwc_linkage *linkage = linkage_with_plt(binary);
	struct uwc_range all = { UINT64_MAX, 0 };

	for (size_t i = 0; linkage && i < linkage->plt_count; i++) {
		all.start = UWC_MIN(all.start, linkage->plt[i].start);
		all.end = UWC_MAX(all.end, linkage->plt[i].end);
	}
	return all.end ? all : (struct uwc_range){ 0, 0 };
}

static void load_stubs(struct uwc_linkage *linkage)
{
	if (linkage->has_stubs)
		return;
	linkage->has_stubs = true;
	uwc_linkage_load_relocs(linkage);
	for (size_t i = 0; i < linkage->plt_count; i++)
		scan_range(linkage, linkage->plt[i]);
	UWC_ARRAY_SORT(linkage->account, linkage->stubs);
	UWC_ARRAY_SORT(linkage->account, linkage->tails);
}

static struct uwc_plt_stub *stub_at(struct uwc_plt_stub *stubs, size_t count, uint64_t vaddr)
{
	count = uwc_count_up_to(stubs, count, sizeof(stubs[0]), vaddr);
	return count && vaddr < stubs[count - 1].end ? &stubs[count - 1] : NULL;
}

bool uwc_binary_plt_stub(struct uwc_binary *binary, uint64_t vaddr, struct uwc_plt_stub *stub)
{
	struct uwc_linkage *linkage = linkage_with_plt(binary);
	const struct uwc_plt_stub *found = NULL;

	for (size_t i = 0; linkage && i < linkage->plt_count; i++) {
		if (uwc_range_has(linkage->plt[i], vaddr)) {
			load_stubs(linkage);
			found = stub_at(linkage->stubs.items, linkage->stubs.count, vaddr);
		}
	}
	if (found)
		*stub = *found;
	return found != NULL;
}

size_t uwc_binary_plt_stubs(struct uwc_binary *binary, const struct uwc_plt_stub **stubs)
{
	struct uwc_linkage *linkage = linkage_with_plt(binary);

	if (linkage)
		load_stubs(linkage);
	*stubs = linkage ? linkage->stubs.items : NULL;
	return linkage ? linkage->stubs.count : 0;
}

/* Until it is bound, a stub's slot points to its tail. */
static void give_tails_slots(struct uwc_linkage *linkage)
{
	for (size_t i = 0; i < linkage->stubs.count; i++) {
		uint64_t slot = linkage->stubs.items[i].slot;
		uint64_t stored = uwc_binary_stored_word(linkage->binary, slot);
		struct uwc_plt_stub *tail =
			stub_at(linkage->tails.items, linkage->tails.count, stored);

		if (tail && tail->start == stored)
			tail->slot = slot;
	}
	linkage->tails_have_slots = true;
}

bool uwc_linkage_lazy_stub(struct uwc_linkage *linkage, uint64_t vaddr, struct uwc_plt_stub *tail)
{
	const struct uwc_plt_stub *found =
		stub_at(linkage->tails.items, linkage->tails.count, vaddr);

	if (!found)
		return false;
	if (!linkage->tails_have_slots)
		give_tails_slots(linkage);
	*tail = *found;
	return tail->slot != 0;
}
