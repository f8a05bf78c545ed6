/* SPDX-License-Identifier: MIT */
/* What a return address has called, and how likely that is to have been a given function. */
#include "skew/search.h"
#include "symbols/linkage.h"

enum {
	MAX_STUB = 8, /* instructions */
	MAX_HOPS = 3, /* from one module to another */
	MAX_NAME_BYTES = 1024,
	MAX_EXPORTERS = 256, /* mappings in which an import is looked for */
	TRAMPOLINE_BYTES = 16,
};

typedef uint64_t question(struct uwc_search *search, const struct uwc_stash_key *key);

/* The answer to a question about code, which is worked out only once. */
static uint64_t ask(struct uwc_search *search, const struct uwc_stash_key *key, question *work_out)
{
	struct {
		struct uwc_stash_key key;
		uint64_t answer;
	} *entry = uwc_stash_find(search->stash, key);
	uint64_t answer;

	if (entry)
		return entry->answer;
	answer = work_out(search, key);
	entry = uwc_stash_add(search->stash, key, sizeof(*entry));
	if (entry)
		entry->answer = answer;
	return answer;
}

static struct uwc_stash_key key_of(enum uwc_stash_kind kind, const struct uwc_place *place)
{
	return (struct uwc_stash_key){ .kind = kind,
				       .module = place->module,
				       .vaddr = place->vaddr,
				       .detail = place->is_return };
}

static struct uwc_place place_of(const struct uwc_search *search, const struct uwc_stash_key *key)
{
	return (struct uwc_place){ .arch = search->walk->arch,
				   .module = key->module,
				   .vaddr = key->vaddr,
				   .state_known = true,
				   .is_return = key->detail };
}

/* The key's `vaddr` is a file offset. */
static uint64_t can_be_returned_to(struct uwc_search *search, const struct uwc_stash_key *key)
{
	struct uwc_place place = place_of(search, key);
	struct uwc_binary *binary = uwc_module_lock(key->module);
	bool at_hand = binary && binary->file;
	bool is_code = at_hand && uwc_binary_vaddr(binary, key->vaddr, &place.vaddr);
	uint8_t bytes[TRAMPOLINE_BYTES];
	struct uwc_bytes code = { .data = bytes, .vaddr = place.vaddr };
	struct uwc_rule rule;

	if (binary)
		uwc_module_unlock(binary);
	if (!is_code)
		return !at_hand;
	if (uwc_code_follows_call(search->walk->code, &place) != UWC_CALL_NONE)
		return true;
	code.size =
		uwc_code_read(search->walk->code, key->module, code.vaddr, bytes, sizeof(bytes));
	return place.arch->signal_rule(code, place.vaddr, &rule);
}

bool uwc_link_find(struct uwc_search *search, uint64_t word, struct uwc_spot *site)
{
	const struct uwc_mapping *mapping = uwc_space_find(search->walk->space, word);
	struct uwc_stash_key key = { .kind = UWC_STASH_RETURN, .detail = true };

	if (!mapping)
		return false;
	/* This is far cheaper than finding the rule at an address that is no instruction. */
	key.module = mapping->module;
	key.vaddr = word + mapping->to_offset;
	return ask(search, &key, can_be_returned_to) &&
	       uwc_walk_find(search->walk, word, true, site);
}

#define IS_SLOT (UINT64_C(1) << 63)

/* Where a branch ends up, past stubs: a vaddr, or with IS_SLOT the word that leaves the module. */
static uint64_t past_stubs(struct uwc_search *search, const struct uwc_place *in,
			   struct uwc_fixup branch)
{
	uint64_t vaddr = uwc_stash_destination(search->stash, in->module, &branch);
	struct uwc_fixup next;

	for (unsigned i = 0; vaddr && i < MAX_STUB; i++) {
		if (!uwc_fixups_get(&search->stash->fixups, search->walk->code, in, vaddr, &next))
			break;
		if (next.flow == UWC_FLOW_JUMP && next.target &&
		    !(next.flags & UWC_INSN_CONDITIONAL)) {
			branch = next;
			vaddr = uwc_stash_destination(search->stash, in->module, &branch);
		} else if (next.flow == UWC_FLOW_NEXT && (next.flags & UWC_INSN_ENTRY)) {
			vaddr += next.length;
		} else {
			break;
		}
	}
	vaddr = uwc_stash_destination(search->stash, in->module, &branch);
	return !vaddr && uwc_stash_is_bound(search->stash, in->module, &branch)
		       ? branch.target | IS_SLOT
		       : vaddr;
}

static bool call_before(struct uwc_search *search, const struct uwc_place *site,
			struct uwc_fixup *call)
{
	uint8_t bytes[UWC_MAX_INSN_BYTES];
	struct uwc_bytes before = { bytes, sizeof(bytes), site->vaddr - sizeof(bytes) };
	struct uwc_insn insn;

	if (uwc_code_read(search->walk->code, site->module, before.vaddr, bytes, sizeof(bytes)) !=
		    sizeof(bytes) ||
	    !site->arch->decode_call_before(before, 0, 0, &insn))
		return false;
	site->arch->fixup(&insn, call);
	return true;
}

/* The same for the call before a return address, or for a jump to any other address. */
static uint64_t destination(struct uwc_search *search, const struct uwc_stash_key *key)
{
	struct uwc_place place = place_of(search, key);
	struct uwc_fixup branch = { .target = place.vaddr };

	if (place.is_return && !call_before(search, &place, &branch))
		return 0;
	return past_stubs(search, &place, branch);
}

/* The file offset at which `other` has what the slot imports; IS_SLOT for an IFUNC; or 0. */
static uint64_t export_offset(struct uwc_search *search, const struct uwc_stash_key *key)
{
	struct uwc_binary *binary = uwc_module_lock(key->module);
	const struct uwc_segment *segment = NULL;
	char name[MAX_NAME_BYTES] = "";
	struct uwc_symbol symbol;
	struct uwc_slot slot;
	uint64_t file_off = 0;

	(void)search;
	if (!binary)
		return 0;
	if (uwc_linkage_slot(binary, key->vaddr, &slot) && slot.kind == UWC_SLOT_IMPORT &&
	    strlen(slot.name) < sizeof(name))
		memcpy(name, slot.name, strlen(slot.name) + 1);
	uwc_module_unlock(binary);
	if (!name[0])
		return IS_SLOT;
	binary = uwc_module_lock(key->other);
	if (!binary)
		return 0;
	if (uwc_linkage_exports(binary, name, &symbol, 1))
		segment = uwc_binary_segment(binary, symbol.start);
	if (segment)
		file_off =
			symbol.ifunc ? IS_SLOT : symbol.start - segment->vaddr + segment->file_off;
	uwc_module_unlock(binary);
	return file_off;
}

/* Takes the first module that exports the name, as the loader's order is not recorded. */
static uint64_t import_addr(struct uwc_search *search, unwcore_module *module, uint64_t slot)
{
	const unwcore_space *space = search->walk->space;
	struct uwc_stash_key key = { .kind = UWC_STASH_IMPORT, .module = module, .vaddr = slot };

	for (size_t i = 0; i < UWC_MIN(space->count, MAX_EXPORTERS); i++) {
		const struct uwc_mapping *mapping = &space->mappings[i];
		uint64_t file_off;

		if (uwc_module_identity(mapping->module)->id.kind != UNWCORE_MODULE_FILE)
			continue;
		key.other = mapping->module;
		file_off = ask(search, &key, export_offset);
		if (file_off == IS_SLOT)
			break;
		if (file_off && file_off - mapping->to_offset - mapping->start < mapping->size)
			return file_off - mapping->to_offset;
	}
	return 0;
}

bool uwc_link_callee(struct uwc_search *search, const struct uwc_spot *in, uint64_t vaddr,
		     struct uwc_spot *entry)
{
	struct uwc_stash_key key = {
		.kind = UWC_STASH_CALLEE, .module = in->place.module, .vaddr = vaddr, .detail = true
	};

	for (unsigned hops = 0; hops < MAX_HOPS; hops++) {
		uint64_t target = ask(search, &key, destination);
		uint64_t addr = target & IS_SLOT
					? import_addr(search, key.module, target & ~IS_SLOT)
					: uwc_spot_addr(in, target);

		if (!target || !addr || !uwc_walk_find(search->walk, addr, false, entry))
			return false;
		if (!(target & IS_SLOT))
			break;
		in = entry;
		key = key_of(UWC_STASH_CALLEE, &entry->place);
	}
	return true;
}

static uint64_t is_stub(struct uwc_search *search, const struct uwc_stash_key *key)
{
	struct uwc_binary *binary = uwc_module_lock(key->module);
	struct uwc_stub stub;
	bool found = !binary || uwc_linkage_stub(binary, key->vaddr, &stub);

	(void)search;
	if (binary)
		uwc_module_unlock(binary);
	return found;
}

struct uwc_place uwc_link_entry(struct uwc_search *search, const struct uwc_spot *spot)
{
	struct uwc_stash_key key = key_of(UWC_STASH_STUB, &spot->place);
	struct uwc_place entry = spot->place;

	/* To the tables, a whole PLT is one function. */
	if (spot->function && spot->rule &&
	    (entry.is_return || spot->rule->slot_count || !ask(search, &key, is_stub))) {
		entry.vaddr = spot->function;
		entry.is_return = false;
	}
	return entry;
}

static uint64_t is_address_taken(struct uwc_search *search, const struct uwc_stash_key *key)
{
	struct uwc_place place = place_of(search, key);

	return uwc_code_address_taken(search->walk->code, &place);
}

bool uwc_link_address_taken(struct uwc_search *search, const struct uwc_spot *function)
{
	struct uwc_place entry = uwc_link_entry(search, function);
	struct uwc_stash_key key = key_of(UWC_STASH_TAKEN, &entry);

	return ask(search, &key, is_address_taken);
}

static bool is_trampoline(const struct uwc_spot *spot)
{
	return spot->rule && (spot->rule->flags & UWC_RULE_SIGNAL);
}

struct uwc_link *uwc_link_between(struct uwc_search *search, const struct uwc_spot *caller,
				  const struct uwc_spot *callee)
{
	struct uwc_place entry = uwc_link_entry(search, callee);
	struct uwc_stash_key key = { .kind = UWC_STASH_LINK,
				     .module = caller->place.module,
				     .vaddr = caller->place.vaddr,
				     .other = entry.module,
				     .detail = 2 * entry.vaddr + entry.is_return };
	struct uwc_link *link = uwc_stash_find(search->stash, &key);

	if (link)
		return link;
	link = uwc_stash_add(search->stash, &key, sizeof(*link));
	if (!link)
		link = &search->spare_link;
	link->has_rivalry = false;
	link->verdict = is_trampoline(caller) || is_trampoline(callee)
				? UWC_CALL_POSSIBLE
				: uwc_code_check_call(search->walk->code, &caller->place, &entry);
	return link;
}

static uint64_t reads_variable(struct uwc_search *search, const struct uwc_stash_key *key)
{
	struct uwc_place place = place_of(search, key);
	struct uwc_fixup call;

	return call_before(search, &place, &call) && (call.flags & UWC_INSN_INDIRECT) &&
	       !uwc_stash_is_bound(search->stash, place.module, &call);
}

/* Then the known callee is only the variable's first value. */
static bool goes_by_variable(struct uwc_search *search, const struct uwc_spot *site)
{
	struct uwc_stash_key key = key_of(UWC_STASH_VARIABLE, &site->place);

	return ask(search, &key, reads_variable);
}

/* The verdict leaves it open: the call is indirect, or may go on by a jump out of sight. */
static float gain_of_open_call(struct uwc_search *search, const struct uwc_spot *caller,
			       const struct uwc_spot *callee, enum uwc_verdict verdict)
{
	struct uwc_spot entry;
	bool is_direct = uwc_link_callee(search, caller, caller->place.vaddr, &entry);

	if (is_direct && uwc_same_function(&entry, callee))
		return UWC_GAIN_CERTAIN;
	/* The call is to a third module, which is most unlikely to jump back. */
	if (verdict == UWC_CALL_UNSEEN &&
	    (caller->place.module == callee->place.module ||
	     (is_direct && !uwc_paths_escape(search->explorer, search->walk->code, &entry.place))))
		return UWC_GAIN_UNLIKELY;
	if (verdict == UWC_CALL_UNSEEN)
		return is_direct ? UWC_GAIN_INDIRECT : UWC_GAIN_REMOTE;
	if (!uwc_link_address_taken(search, callee))
		return UWC_GAIN_UNLIKELY;
	/* Such a function is a helper; its address is taken by being exported. */
	if (caller->place.module == callee->place.module && uwc_sites_are_many(search, callee))
		return UWC_GAIN_REMOTE;
	return is_direct && !goes_by_variable(search, caller) &&
			       !uwc_paths_escape(search->explorer, search->walk->code, &entry.place)
		       ? UWC_GAIN_REMOTE
		       : UWC_GAIN_INDIRECT;
}

float uwc_link_gain(struct uwc_search *search, const struct uwc_spot *caller,
		    const struct uwc_spot *callee)
{
	enum uwc_verdict verdict = uwc_link_between(search, caller, callee)->verdict;

	if (verdict == UWC_CALL_LEADS)
		return UWC_GAIN_CERTAIN;
	if (verdict < UWC_CALL_UNSEEN)
		return 0;
	if (is_trampoline(caller) || is_trampoline(callee))
		return UWC_GAIN_INDIRECT;
	if (verdict == UWC_CALL_UNSEEN && !(caller->rule && callee->rule))
		return UWC_GAIN_UNSEEN;
	return gain_of_open_call(search, caller, callee, verdict);
}

float uwc_link_gain_at(struct uwc_search *search, uint64_t word, const struct uwc_spot *callee)
{
	struct uwc_spot caller;

	return uwc_link_find(search, word, &caller) ? uwc_link_gain(search, &caller, callee) : 0;
}
