/* SPDX-License-Identifier: MIT */
/* The rule that a machine gives if its path began at the entry of a function. */
#include "code/profile.h"

static bool is_on_entry_stack(const struct uwc_arch *arch, const struct uwc_value *value)
{
	return uwc_value_is_reg(value, arch->sp) && uwc_is_frame_offset(value->offset);
}

static bool is_saved(const struct uwc_arch *arch, uint8_t reg)
{
	return arch->callee_saved & UWC_BIT(reg);
}

/* A register that is based on `root`: sp if it is, else the frame pointer, else any. */
static uint8_t find_base(const struct uwc_arch *arch, const struct uwc_machine *machine,
			 uint8_t root)
{
	uint8_t found = UWC_NO_REG;

	for (uint8_t reg = 0; reg < arch->reg_count; reg++) {
		const struct uwc_value *value = &machine->regs[reg];

		if (!uwc_value_is_reg(value, root) || !uwc_is_frame_offset(value->offset))
			continue;
		if (reg == arch->sp)
			return reg;
		/* Of several, the frame pointer is the highest that calls keep. */
		if (found == UWC_NO_REG || is_saved(arch, reg) > is_saved(arch, found) ||
		    (is_saved(arch, reg) == is_saved(arch, found) &&
		     value->offset > machine->regs[found].offset))
			found = reg;
	}
	return found;
}

static struct uwc_location locate_store(const struct uwc_arch *arch,
					const struct uwc_machine *machine,
					const struct uwc_store *store)
{
	uint8_t base = find_base(arch, machine, store->root);

	if (store->root == arch->sp)
		return uwc_at_cfa(store->at - arch->call_push);
	if (base == UWC_NO_REG)
		return (struct uwc_location){ .where = UWC_UNDEFINED };
	return uwc_at_reg(base, (int32_t)(store->at - machine->regs[base].offset));
}

/* Where the value is that a register had on entry. */
static struct uwc_location locate(const struct uwc_arch *arch, const struct uwc_machine *machine,
				  uint8_t reg)
{
	const struct uwc_store *saved = uwc_machine_saved(machine, reg);

	if (saved)
		return locate_store(arch, machine, saved);
	if (uwc_value_is_initial(&machine->regs[reg], reg))
		return uwc_is_reg(reg, 0);
	for (uint8_t other = 0; other < arch->reg_count; other++)
		if (uwc_value_is_initial(&machine->regs[other], reg))
			return uwc_is_reg(other, 0);
	return (struct uwc_location){ .where = UWC_UNDEFINED };
}

/* Whether fp points at its own saved value, and so keeps its place however sp moves. */
bool uwc_has_frame_record(const struct uwc_arch *arch, const struct uwc_machine *machine)
{
	const struct uwc_store *saved = uwc_machine_saved(machine, arch->fp);
	const struct uwc_value *fp = &machine->regs[arch->fp];

	return saved && saved->root == arch->sp && is_on_entry_stack(arch, fp) &&
	       fp->offset == saved->at && saved->at == -arch->word_size && arch->call_push;
}

static uint8_t choose_base(const struct uwc_arch *arch, const struct uwc_machine *machine,
			   uint8_t anchor)
{
	if (anchor != UWC_NO_REG && is_on_entry_stack(arch, &machine->regs[anchor]))
		return anchor;
	return uwc_has_frame_record(arch, machine) ? arch->fp : find_base(arch, machine, arch->sp);
}

static bool set_cfa(const struct uwc_arch *arch, const struct uwc_machine *machine, uint8_t anchor,
		    struct uwc_rule *rule)
{
	uint8_t base = choose_base(arch, machine, anchor);

	if (base != UWC_NO_REG) {
		rule->cfa =
			uwc_is_reg(base, (int32_t)(arch->call_push - machine->regs[base].offset));
		return true;
	}
	/* A realigned frame keeps the old sp in one of its slots. */
	for (unsigned i = 0; i < machine->store_count; i++) {
		const struct uwc_store *store = &machine->stores[i];
		struct uwc_location slot = locate_store(arch, machine, store);

		if (is_on_entry_stack(arch, &store->value) && slot.where == UWC_AT_REG) {
			uwc_rule_load_cfa(rule, slot.base, slot.offset,
					  (int32_t)(arch->call_push - store->value.offset));
			return true;
		}
	}
	return false;
}

bool uwc_entry_rule(const struct uwc_arch *arch, const struct uwc_machine *machine, uint8_t anchor,
		    struct uwc_rule *rule)
{
	uwc_rule_init(rule, uwc_is_reg(arch->sp, 0),
		      arch->link == UWC_NO_REG ? uwc_at_cfa(-arch->call_push)
					       : locate(arch, machine, arch->link));
	if (rule->ra.where == UWC_UNDEFINED || !set_cfa(arch, machine, anchor, rule))
		return false;
	for (uint8_t reg = 0; reg < arch->reg_count; reg++) {
		struct uwc_location where;

		if (!(arch->callee_saved & UWC_BIT(reg)) || reg == arch->sp || reg == arch->link)
			continue;
		where = locate(arch, machine, reg);
		if (where.where != UWC_IS_REG || where.base != reg)
			uwc_rule_restore(rule, reg, where);
	}
	return true;
}
