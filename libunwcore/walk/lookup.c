/* SPDX-License-Identifier: MIT */
/* Filling a worker's address cache from the store, and looking addresses up in it. */
#include "walk/first_rule.h"
#include "walk/worker.h"

/* Finds the table's rule, and turns the pc's file offset into a vaddr where that can be done. */
static bool read_tables(const struct uwc_walk *walk, struct uwc_pc *pc,
			struct uwc_first_rule *choice, bool *timeless)
{
	unwcore_worker *worker = walk->worker;
	struct uwc_account *account = &worker->account;
	const struct unwcore_module_id *id = &uwc_module_identity(pc->module)->id;

	if (id->kind == UNWCORE_MODULE_JIT)
		return uwc_module_jit_row(account, pc->module, pc->arch, pc->vaddr - pc->is_return,
					  walk->sample->time, &choice->row, timeless);

	struct uwc_row_query query = { .arch = pc->arch,
				       .file_off = pc->vaddr,
				       .is_return = pc->is_return };
	bool found = uwc_module_row_at(account, pc->module, &query, &choice->row);

	worker->expiry_ms = UWC_MIN(worker->expiry_ms, query.expiry_ms);
	worker->is_outdated = worker->generation != uwc_store_generation(worker->store);
	if (query.is_for_arch && !id->build_id_size)
		choice->frame_flags |= UNWCORE_FRAME_UNVERIFIED;
	if (query.has_vaddr)
		pc->vaddr = query.vaddr;
	else
		choice->frame_flags |= UNWCORE_FRAME_FILE_OFFSET;
	if (!found)
		choice->row.function.start = 0;
	return found;
}

static struct uwc_pc make_pc(const struct uwc_arch *arch, unwcore_module *module, uint64_t vaddr,
			     uint16_t mode, bool is_return)
{
	return (struct uwc_pc){ .arch = arch,
				.module = module,
				.vaddr = vaddr,
				.state = mode,
				.state_known = is_return || mode || !arch->mode_mask,
				.is_return = is_return };
}

struct uwc_address_entry *uwc_walk_add_entry(struct uwc_walk *walk,
					     const struct uwc_mapping *mapping, uint64_t pointer,
					     bool is_return)
{
	unwcore_worker *worker = walk->worker;
	const struct uwc_arch *arch = walk->arch;
	uint16_t mode = pointer & arch->mode_mask;
	struct uwc_pc pc = make_pc(arch, mapping->module, pointer - mode + mapping->to_offset, mode,
				   is_return);
	struct uwc_first_rule choice;
	bool timeless = true;

	choice.row.function.start = choice.row.method = choice.frame_flags = choice.traits = 0;
	choice.has_rule = read_tables(walk, &pc, &choice, &timeless);
	uwc_choose_first_rule(walk->code, &pc, &choice);
	if (choice.has_rule && choice.row.rule.flags & UWC_RULE_SIGNAL)
		choice.frame_flags |= UNWCORE_FRAME_SIGNAL;
	else if (is_return)
		choice.frame_flags |= UNWCORE_FRAME_RETURN_ADDRESS;

	uint64_t start = choice.row.function.start;
	struct uwc_address_entry *entry = &worker->uncached;

	*entry = (struct uwc_address_entry){
		.key = uwc_address_key(arch, pointer + mapping->to_offset, is_return),
		.serial = mapping->serial,
		.vaddr = pc.vaddr,
		.past_function =
			start ? UWC_MIN(pc.vaddr - start, UWC_NO_FUNCTION) : UWC_NO_FUNCTION,
		.method = choice.row.method,
		.traits = choice.traits | (mode ? UWC_ADDRESS_MODE : 0),
		.frame_flags = choice.frame_flags,
	};
	worker->counters.misses++;
	uwc_allocated(&worker->account,
		      uwc_addresses_intern(&worker->cache, arch,
					   choice.has_rule ? &choice.row.rule : NULL,
					   &entry->rule));
	return timeless && !worker->account.out_of_memory ? uwc_addresses_add(&worker->cache, entry)
							  : entry;
}

static struct uwc_pc pc_of_entry(const struct uwc_walk *walk, const struct uwc_address_entry *entry,
				 unwcore_module *module)
{
	return make_pc(walk->arch, module, entry->vaddr,
		       entry->traits & UWC_ADDRESS_MODE ? walk->arch->mode_mask : 0,
		       entry->key & 1);
}

void uwc_entry_info(const struct uwc_walk *walk, const struct uwc_address_entry *entry,
		    unwcore_module *module, uint64_t addr, struct uwc_address_info *info)
{
	const struct uwc_cached_rule *cached =
		uwc_addresses_rule(&walk->worker->cache, entry->rule);

	*info = (struct uwc_address_info){
		.pc = pc_of_entry(walk, entry, module),
		.addr = addr,
		.function = uwc_entry_function(entry),
		.frame_flags = entry->frame_flags,
		.method = entry->method,
		.rule = cached->shape == UWC_SHAPE_NONE ? NULL : &cached->rule,
		.key = entry->key,
		.serial = entry->serial,
		.traits = entry->traits,
	};
}

bool uwc_entry_learn_call(struct uwc_walk *walk, struct uwc_address_entry *entry)
{
	struct uwc_pc pc = pc_of_entry(walk, entry, walk->recent->module);
	bool follows = entry->frame_flags & (UNWCORE_FRAME_SIGNAL | UNWCORE_FRAME_FILE_OFFSET) ||
		       uwc_code_follows_call(walk->code, &pc) != UWC_CALL_NONE;

	if (!walk->worker->account.out_of_memory)
		entry->traits |= UWC_ADDRESS_CALL_KNOWN | (follows ? UWC_ADDRESS_FOLLOWS_CALL : 0);
	return follows;
}

bool uwc_walk_find(struct uwc_walk *walk, uint64_t pointer, bool is_return,
		   struct uwc_address_info *info)
{
	pointer &= walk->arch->pointer_mask & ~walk->stack.signature_bits;

	const struct uwc_address_entry *entry = uwc_walk_entry(walk, pointer, is_return);

	if (entry)
		uwc_entry_info(walk, entry, walk->recent->module,
			       pointer & ~(uint64_t)walk->arch->mode_mask, info);
	return entry != NULL;
}

bool uwc_walk_locate(struct uwc_walk *walk, uint64_t pointer, struct uwc_pc *pc)
{
	const struct uwc_mapping *mapping = uwc_walk_mapping(walk, pointer, true);

	if (!mapping)
		return false;

	const struct uwc_module_layout *layout = uwc_code_layout(walk->code, mapping->module);
	uint64_t call_off = pointer + mapping->to_offset - 1;
	uint64_t call_vaddr = call_off - layout->segment.file_off + layout->segment.vaddr;
	bool has_code = layout->arch == walk->arch &&
			call_off - layout->segment.file_off < layout->segment.file_size;

	if (!has_code && !uwc_module_code_vaddr(&walk->worker->account, mapping->module, walk->arch,
						call_off, &has_code, &call_vaddr))
		return false;
	*pc = has_code ? make_pc(walk->arch, mapping->module, call_vaddr + 1, 0, true)
		       : make_pc(walk->arch, NULL, pointer, 0, true);
	return true;
}

enum uwc_verdict uwc_walk_check_call(struct uwc_walk *walk, const struct uwc_address_info *caller,
				     const struct uwc_address_info *callee)
{
	struct uwc_address_cache *cache = &walk->worker->cache;
	struct uwc_call_verdict pair = { caller->key, callee->key, caller->serial, callee->serial,
					 0 };

	if (!uwc_addresses_find_verdict(cache, &pair)) {
		pair.verdict = uwc_code_check_call(walk->code, &caller->pc, &callee->pc);
		uwc_walk_add_verdict(walk, &pair);
	}
	return pair.verdict;
}
