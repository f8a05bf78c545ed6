/* SPDX-License-Identifier: MIT */
/* Filling a worker's cache from the store, and reading it for the searches. */
#include "walk/guess.h"
#include "walk/worker.h"

/* Finds the table's rule, and turns the place's file offset into a vaddr where that can be done. */
static bool read_tables(const struct uwc_walk *walk, struct uwc_place *place,
			struct uwc_choice *choice, bool *timeless)
{
	struct uwc_account *account = &walk->worker->account;
	const struct unwcore_module_id *id = &uwc_module_identity(place->module)->id;

	if (id->kind == UNWCORE_MODULE_JIT)
		return uwc_module_jit_rule(account, place->module, place->vaddr - place->is_return,
					   walk->sample->time, &choice->row, timeless);

	struct uwc_row_query query = { .arch = place->arch,
				       .file_off = place->vaddr,
				       .is_return = place->is_return };
	bool found = uwc_module_row_at(account, place->module, &query, &choice->row);

	if (query.is_for_arch && !id->build_id_size)
		choice->frame_flags |= UNWCORE_FRAME_UNVERIFIED;
	if (query.has_vaddr)
		place->vaddr = query.vaddr;
	else
		choice->frame_flags |= UNWCORE_FRAME_FILE_OFFSET;
	if (!found)
		choice->row.function.start = 0;
	return found;
}

static struct uwc_place place_of(const struct uwc_arch *arch, unwcore_module *module,
				 uint64_t vaddr, uint16_t mode, bool is_return)
{
	return (struct uwc_place){ .arch = arch,
				   .module = module,
				   .vaddr = vaddr,
				   .state = mode,
				   .state_known = is_return || mode || !arch->mode_mask,
				   .is_return = is_return };
}

struct uwc_site *uwc_walk_learn(struct uwc_walk *walk, const struct uwc_mapping *mapping,
				uint64_t pointer, bool is_return)
{
	unwcore_worker *worker = walk->worker;
	const struct uwc_arch *arch = walk->arch;
	uint16_t mode = pointer & arch->mode_mask;
	struct uwc_place place = place_of(arch, mapping->module,
					  pointer - mode + mapping->to_offset, mode, is_return);
	struct uwc_choice choice;
	bool timeless = true;

	choice.row.function.start = choice.row.method = choice.frame_flags = choice.checks = 0;
	choice.has_rule = read_tables(walk, &place, &choice, &timeless);
	uwc_choose_rule(walk->code, &place, &choice);
	if (choice.has_rule && choice.row.rule.flags & UWC_RULE_SIGNAL)
		choice.frame_flags |= UNWCORE_FRAME_SIGNAL;
	else if (is_return)
		choice.frame_flags |= UNWCORE_FRAME_RETURN_ADDRESS;

	uint64_t start = choice.row.function.start;
	struct uwc_site *site = &worker->passing;

	*site = (struct uwc_site){
		.key = uwc_site_key(arch, pointer + mapping->to_offset, is_return),
		.serial = mapping->serial,
		.vaddr = place.vaddr,
		.past_function =
			start ? UWC_MIN(place.vaddr - start, UWC_NO_FUNCTION) : UWC_NO_FUNCTION,
		.method = choice.row.method,
		.traits = choice.checks | (mode ? UWC_SITE_MODE : 0),
		.frame_flags = choice.frame_flags,
	};
	worker->counters.misses++;
	uwc_allocated(&worker->account,
		      uwc_sites_intern(&worker->sites, arch,
				       choice.has_rule ? &choice.row.rule : NULL, &site->rule));
	return timeless && !worker->account.out_of_memory ? uwc_sites_add(&worker->sites, site)
							  : site;
}

static struct uwc_place place_of_site(const struct uwc_walk *walk, const struct uwc_site *site,
				      unwcore_module *module)
{
	return place_of(walk->arch, module, site->vaddr,
			site->traits & UWC_SITE_MODE ? walk->arch->mode_mask : 0, site->key & 1);
}

void uwc_site_spot(const struct uwc_walk *walk, const struct uwc_site *site, unwcore_module *module,
		   uint64_t addr, struct uwc_spot *spot)
{
	const struct uwc_pooled *pooled = uwc_sites_rule(&walk->worker->sites, site->rule);

	*spot = (struct uwc_spot){
		.place = place_of_site(walk, site, module),
		.addr = addr,
		.function = uwc_site_function(site),
		.frame_flags = site->frame_flags,
		.method = site->method,
		.rule = pooled->shape == UWC_SHAPE_NONE ? NULL : &pooled->rule,
		.key = site->key,
		.serial = site->serial,
		.traits = site->traits,
	};
}

bool uwc_site_ask_call(struct uwc_walk *walk, struct uwc_site *site)
{
	struct uwc_place place = place_of_site(walk, site, walk->recent->module);

	site->traits |= UWC_SITE_CALL_ASKED;
	if (site->frame_flags & (UNWCORE_FRAME_SIGNAL | UNWCORE_FRAME_FILE_OFFSET) ||
	    uwc_code_follows_call(walk->code, &place) != UWC_CALL_NONE)
		site->traits |= UWC_SITE_FOLLOWS_CALL;
	return site->traits & UWC_SITE_FOLLOWS_CALL;
}

bool uwc_walk_find(struct uwc_walk *walk, uint64_t pointer, bool is_return, struct uwc_spot *spot)
{
	pointer &= walk->arch->pointer_mask & ~walk->stack.signature_bits;

	const struct uwc_site *site = uwc_walk_site(walk, pointer, is_return);

	if (site)
		uwc_site_spot(walk, site, walk->recent->module,
			      pointer & ~(uint64_t)walk->arch->mode_mask, spot);
	return site != NULL;
}

bool uwc_walk_locate(struct uwc_walk *walk, uint64_t pointer, struct uwc_place *place)
{
	const struct uwc_mapping *mapping = uwc_walk_mapping(walk, pointer, true);
	struct uwc_account *account = &walk->worker->account;

	if (!mapping)
		return false;

	struct uwc_module_traits traits = uwc_module_traits(account, mapping->module);

	*place = place_of(walk->arch, NULL, pointer, 0, true);
	if (!traits.has_file || traits.arch != walk->arch)
		return true;
	place->module = mapping->module;
	if (!uwc_module_vaddr(account, mapping->module, pointer + mapping->to_offset - 1,
			      &place->vaddr))
		return false;
	place->vaddr++;
	return true;
}

enum uwc_verdict uwc_walk_check(struct uwc_walk *walk, const struct uwc_spot *caller,
				const struct uwc_spot *callee)
{
	struct uwc_sites *sites = &walk->worker->sites;
	struct uwc_pair pair = { caller->key, callee->key, caller->serial, callee->serial, 0 };

	if (!uwc_sites_find_verdict(sites, &pair)) {
		pair.verdict = uwc_code_check_call(walk->code, &caller->place, &callee->place);
		uwc_sites_add_verdict(sites, &pair);
	}
	return pair.verdict;
}
