/* SPDX-License-Identifier: MIT */
/* Symbolic execution of the operations that decoders give. */
#include "code/machine.h"

#include <stdlib.h>

#include "base/bytes.h"

#define LARGE_FRAME_BYTES 4096

static const struct uwc_value unknown = { .kind = UWC_VALUE_UNKNOWN };

static struct uwc_value constant(uint64_t number)
{
	return (struct uwc_value){ .kind = UWC_VALUE_CONSTANT, .offset = (int64_t)number };
}

static uint64_t low_bytes(uint64_t number, unsigned width, bool is_signed)
{
	if (width == 0 || width >= 8)
		return number;
	return is_signed ? (uint64_t)uwc_sign_extend(number, width * 8)
			 : number & (UWC_BIT(width * 8) - 1);
}

static uint64_t address_of(const struct uwc_program *program, const struct uwc_value *value)
{
	return low_bytes(value->offset, program->arch->word_size, false);
}

static bool is_table(const struct uwc_value *value)
{
	return value->kind == UWC_VALUE_INDEX || value->kind == UWC_VALUE_ENTRY;
}

static bool is_near(int64_t offset)
{
	return offset > INT32_MIN / 2 && offset < INT32_MAX / 2;
}

void uwc_machine_start(struct uwc_machine *machine)
{
	machine->compared.base = UWC_NO_REG;
	machine->memory_bound = 0;
	machine->next_root = UWC_INSN_REGS;
	machine->store_count = 0;
	for (uint8_t reg = 0; reg < UWC_INSN_REGS; reg++)
		machine->regs[reg] = (struct uwc_value){ .kind = UWC_VALUE_REG, .root = reg };
}

struct uwc_value uwc_value_resolve(const struct uwc_program *program, struct uwc_value value)
{
	uint64_t number;
	unsigned access;

	if (value.kind != UWC_VALUE_GLOBAL)
		return value;
	access = uwc_image_access(&program->code->image, program->module, value.vaddr);
	/* Literals lie among the instructions even where those are writable. */
	if (((access & UWC_ACCESS_WRITE) && !(access & UWC_ACCESS_EXECUTE)) ||
	    !uwc_code_number(program->code, program->module, value.vaddr, value.width, &number))
		return value;
	return constant(low_bytes(number, value.width, value.is_signed) + (uint64_t)value.offset);
}

/* Some linkers leave a relocated word zero in the file. */
static uint64_t relocated_word(const struct uwc_program *program, uint64_t vaddr)
{
	struct uwc_got_slot slot;
	bool found =
		uwc_module_got_slot(program->code->account, program->module, vaddr, &slot, NULL);

	return found && slot.kind == UWC_GOT_ADDRESS ? slot.target | slot.mode : 0;
}

bool uwc_value_pick(const struct uwc_program *program, const struct uwc_value *table,
		    uint32_t index, uint64_t *result)
{
	uint64_t number = index;

	if (table->kind == UWC_VALUE_ENTRY) {
		uint64_t vaddr = table->vaddr + number * table->width;

		if (!uwc_code_number(program->code, program->module, vaddr, table->width, &number))
			return false;
		if (number == 0 && table->offset == 0 && table->width == program->arch->word_size)
			number = relocated_word(program, vaddr);
		number = low_bytes(number, table->width, table->is_signed);
	}
	*result = low_bytes(number * (uint64_t)table->scale + (uint64_t)table->offset,
			    program->arch->word_size, false);
	return true;
}

static struct uwc_value add_number(struct uwc_value value, uint64_t number)
{
	if (number && !is_table(&value))
		value.count = 0;
	value.offset = (int64_t)((uint64_t)value.offset + number);
	return value;
}

static struct uwc_value multiply(struct uwc_value value, int16_t scale)
{
	if (scale == 1)
		return value;
	if (value.kind != UWC_VALUE_CONSTANT && !is_table(&value))
		value = (struct uwc_value){ .kind = UWC_VALUE_INDEX,
					    .scale = 1,
					    .count = value.count };
	if (abs(value.scale * scale) > INT16_MAX)
		return unknown;
	value.scale *= scale;
	value.offset = (int64_t)((uint64_t)value.offset * (uint64_t)scale);
	return value;
}

static struct uwc_value add(struct uwc_value left, struct uwc_value right, uint8_t sp)
{
	struct uwc_value other = left.kind == UWC_VALUE_CONSTANT ? right : left;
	uint64_t number = (left.kind == UWC_VALUE_CONSTANT ? left : right).offset;

	if (left.kind != UWC_VALUE_CONSTANT && right.kind != UWC_VALUE_CONSTANT)
		return unknown;
	if (other.kind == UWC_VALUE_UNKNOWN ||
	    (other.count && !is_table(&other) && !uwc_value_is_reg(&other, sp)))
		other = (struct uwc_value){ .kind = UWC_VALUE_INDEX,
					    .scale = 1,
					    .count = other.count };
	return add_number(other, number);
}

static struct uwc_value sum(const struct uwc_machine *machine, const struct uwc_program *program,
			    const struct uwc_op *op)
{
	struct uwc_value value = op->base == UWC_NO_REG ? constant(0) : machine->regs[op->base];
	unsigned word_size = program->arch->word_size;

	if (op->index != UWC_NO_REG)
		value = add(
			uwc_value_resolve(program, value),
			multiply(uwc_value_resolve(program, machine->regs[op->index]), op->scale),
			program->arch->sp);
	else if (op->flags & UWC_OP_VADDR)
		value = add(uwc_value_resolve(program, value), constant(0), program->arch->sp);
	value = add_number(value, op->imm);
	value.offset = (int64_t)low_bytes(value.offset, word_size, true);
	return value;
}

static struct uwc_value load_from_stack(const struct uwc_machine *machine,
					const struct uwc_value *address)
{
	for (unsigned i = 0; i < machine->store_count; i++)
		if (machine->stores[i].root == address->root &&
		    machine->stores[i].at == address->offset)
			return machine->stores[i].value;
	if (address->root >= UWC_INSN_REGS)
		return unknown;
	return (struct uwc_value){ .kind = UWC_VALUE_LOADED,
				   .root = address->root,
				   .depth = 1,
				   .at = { (int32_t)address->offset } };
}

static struct uwc_value load(const struct uwc_machine *machine, const struct uwc_program *program,
			     const struct uwc_op *op)
{
	struct uwc_value address = uwc_value_resolve(program, sum(machine, program, op));
	struct uwc_value value = { .width = op->width, .is_signed = op->flags & UWC_OP_SIGNED };

	if (address.kind == UWC_VALUE_CONSTANT ||
	    (address.kind == UWC_VALUE_INDEX && address.scale == op->width)) {
		value.kind = address.kind == UWC_VALUE_INDEX ? UWC_VALUE_ENTRY : UWC_VALUE_GLOBAL;
		value.vaddr = address_of(program, &address);
		value.scale = 1;
		value.count = address.kind == UWC_VALUE_INDEX ? address.count : 0;
		return value;
	}
	if (op->width != program->arch->word_size || !is_near(address.offset))
		return unknown;
	if (address.kind == UWC_VALUE_REG)
		return load_from_stack(machine, &address);
	if (address.kind != UWC_VALUE_LOADED || address.depth != 1)
		return unknown;
	address.at[address.depth++] = (int32_t)address.offset;
	address.offset = 0;
	return address;
}

/* Forgets the words that overlap [start, end) from a root. */
static void drop_stores(struct uwc_machine *machine, uint8_t root, int64_t start, int64_t end)
{
	for (unsigned i = machine->store_count; i-- > 0;) {
		const struct uwc_store *old = &machine->stores[i];

		if (old->root == root && old->at >= start && old->at < end) {
			machine->store_count--;
			memmove(&machine->stores[i], old + 1,
				(machine->store_count - i) * sizeof(*old));
		}
	}
}

/* Only stores to the stack matter, and only of what can be a saved register or a table. */
static void store(struct uwc_machine *machine, const struct uwc_program *program,
		  const struct uwc_op *op)
{
	const struct uwc_arch *arch = program->arch;
	const struct uwc_value *value = op->reg == UWC_NO_REG ? &unknown : &machine->regs[op->reg];
	const struct uwc_value *base = op->base == UWC_NO_REG ? &unknown : &machine->regs[op->base];
	int64_t at = (int64_t)((uint64_t)base->offset + (uint64_t)op->imm);

	if (base->kind != UWC_VALUE_REG || op->index != UWC_NO_REG || !is_near(at) ||
	    (base->root != arch->sp && base->root != arch->fp &&
	     !uwc_value_is_reg(&machine->regs[arch->sp], base->root)))
		return;
	drop_stores(machine, base->root, at - arch->word_size + 1, at + op->width);
	if (op->width == arch->word_size && machine->store_count < UWC_MAX_STORES &&
	    (value->kind == UWC_VALUE_REG || value->kind == UWC_VALUE_CONSTANT ||
	     value->kind == UWC_VALUE_ENTRY || op->reg == arch->link ||
	     (value->kind == UWC_VALUE_LOADED &&
	      ((arch->callee_saved & UWC_BIT(op->reg)) || (op->base == arch->sp && op->imm < 0)))))
		machine->stores[machine->store_count++] =
			(struct uwc_store){ base->root, (int32_t)at, *value };
}

static struct uwc_value mask(struct uwc_value value, uint64_t bits)
{
	if (value.kind == UWC_VALUE_CONSTANT)
		return constant((uint64_t)value.offset & bits);
	/* Clearing the mode bit of a computed target leaves it the same instruction. */
	if (bits == ~UINT64_C(1) || bits == UINT32_MAX - 1) {
		if (is_table(&value))
			value.offset &= ~INT64_C(1);
		return is_table(&value) ? value : unknown;
	}
	return (struct uwc_value){ .count = bits < UINT16_MAX ? bits + 1 : 0 };
}

static struct uwc_value extend(struct uwc_value value, const struct uwc_op *op)
{
	bool is_signed = op->flags & UWC_OP_SIGNED;

	if (value.kind == UWC_VALUE_CONSTANT)
		return constant(low_bytes(value.offset, op->width, is_signed));
	if (value.kind == UWC_VALUE_ENTRY && value.width == op->width)
		value.is_signed = is_signed;
	return is_table(&value) ? value : (struct uwc_value){ .count = value.count };
}

static void set(struct uwc_machine *machine, const struct uwc_arch *arch, uint8_t reg,
		struct uwc_value value)
{
	if (reg == machine->compared.base || reg == machine->compared.index)
		machine->compared.base = UWC_NO_REG;
	if (reg == arch->sp && ((value.kind != UWC_VALUE_REG && value.kind != UWC_VALUE_LOADED) ||
				!is_near(value.offset))) {
		value = (struct uwc_value){ .kind = UWC_VALUE_REG, .root = machine->next_root };
		if (machine->next_root < UWC_NO_REG - 1)
			machine->next_root++;
	}
	machine->regs[reg] = value;
}

static void run_op(struct uwc_machine *machine, const struct uwc_program *program,
		   const struct uwc_op *op)
{
	struct uwc_value value;

	switch (op->kind) {
	case UWC_OP_SET:
		value = sum(machine, program, op);
		break;
	case UWC_OP_LOAD:
		value = load(machine, program, op);
		if (machine->memory_bound && value.kind != UWC_VALUE_ENTRY)
			value.count = machine->memory_bound;
		machine->memory_bound = 0;
		break;
	case UWC_OP_AND:
		value = mask(op->base == UWC_NO_REG ? unknown : machine->regs[op->base], op->imm);
		break;
	case UWC_OP_EXTEND:
		value = extend(op->base == UWC_NO_REG ? unknown : machine->regs[op->base], op);
		break;
	case UWC_OP_STORE:
		store(machine, program, op);
		return;
	default:
		machine->compared = *op;
		return;
	}
	set(machine, program->arch, op->reg, value);
}

void uwc_machine_run(struct uwc_machine *machine, const struct uwc_program *program,
		     const struct uwc_insn *insn)
{
	const struct uwc_arch *arch = program->arch;
	const struct uwc_value *sp = &machine->regs[arch->sp];
	int64_t sp_before = sp->offset;

	if (insn->flags & UWC_INSN_INDIRECT)
		machine->regs[UWC_REG_TARGET] = unknown;
	for (unsigned i = 0; i < insn->op_count; i++)
		run_op(machine, program, &insn->ops[i]);
	for (uint64_t left = insn->clobbers; left; left &= left - 1)
		set(machine, arch, __builtin_ctzll(left), unknown);
	if (sp->kind == UWC_VALUE_REG && sp->offset > sp_before)
		drop_stores(machine, sp->root, INT64_MIN, sp->offset);
}

/*
 * A frame too large for an immediate has its size in a scratch register. GCC leaves it there for
 * the epilogue if it knows that no callee changes that register.
 */
static bool is_frame_size(const struct uwc_value *value, const struct uwc_value *sp)
{
	return value->kind == UWC_VALUE_CONSTANT && sp->kind == UWC_VALUE_REG &&
	       value->offset >= LARGE_FRAME_BYTES && value->offset <= -sp->offset &&
	       -sp->offset - value->offset < LARGE_FRAME_BYTES;
}

void uwc_machine_after_call(struct uwc_machine *machine, const struct uwc_arch *arch)
{
	uint64_t kept = arch->callee_saved | UWC_BIT(arch->sp);

	for (uint8_t reg = 0; reg < arch->reg_count; reg++)
		if (reg == arch->link ||
		    (!(kept & UWC_BIT(reg)) &&
		     !is_frame_size(&machine->regs[reg], &machine->regs[arch->sp])))
			machine->regs[reg] = unknown;
	machine->compared.base = UWC_NO_REG;
	machine->memory_bound = 0;
}

void uwc_machine_assume(struct uwc_machine *machine, const struct uwc_arch *arch, uint8_t condition)
{
	const struct uwc_op *compared = &machine->compared;
	uint64_t count = (uint64_t)compared->imm + (condition == UWC_IF_NOT_ABOVE);

	if (compared->base == UWC_NO_REG)
		return;
	if (compared->index != UWC_NO_REG) {
		/* A loop that probes the stack ends when sp reaches a limit. */
		uint8_t other = compared->base == arch->sp ? compared->index : compared->base;

		if (condition == UWC_IF_EQUAL &&
		    (compared->base == arch->sp || compared->index == arch->sp))
			set(machine, arch, arch->sp, machine->regs[other]);
	} else if ((condition == UWC_IF_NOT_ABOVE || condition == UWC_IF_BELOW) &&
		   count <= UINT16_MAX) {
		struct uwc_value *value = &machine->regs[compared->base];

		if (compared->base == UWC_REG_TEMP)
			machine->memory_bound = count;
		/* A table's entry or a path's constant that is compared is about to be an index. */
		if (value->kind != UWC_VALUE_REG && value->kind != UWC_VALUE_LOADED)
			*value = unknown;
		value->count = count;
	}
}

const struct uwc_store *uwc_machine_saved(const struct uwc_machine *machine, uint8_t reg)
{
	for (unsigned i = 0; i < machine->store_count; i++)
		if (uwc_value_is_initial(&machine->stores[i].value, reg))
			return &machine->stores[i];
	return NULL;
}
