/* SPDX-License-Identifier: MIT */
/* The calls that can have made a frame: the call check, run backwards. */

#include "base/array.h"
#include "code/index.h"
#include "symbols/linkage.h"

#define MAX_ENTRIES 256
#define MAX_REFERENCES 65536
#define MAX_NAMES 8
#define MAX_NAME_BYTES 1024
#define MAX_SLOTS 4
#define MAX_SHORT_JUMPS 16

/* Functions, stubs and bound words of one module, each of which leads to the callee. */
struct entries {
	struct uwc_code *code;
	struct uwc_place in; /* any place of that module */
	size_t count;
	struct uwc_range ranges[MAX_ENTRIES];
};

static bool has_entry(const struct entries *entries, uint64_t start)
{
	for (size_t i = 0; i < entries->count; i++)
		if (entries->ranges[i].start == start)
			return true;
	return false;
}

static void add_range(struct entries *entries, struct uwc_range range)
{
	if (entries->count < MAX_ENTRIES && !has_entry(entries, range.start))
		entries->ranges[entries->count++] = range;
}

static bool find_entry(struct uwc_code *code, const struct uwc_place *place,
		       struct uwc_range *range)
{
	return uwc_code_stub(place, range) || uwc_code_function(code, place, range);
}

static void add_jumper(struct entries *entries, const struct uwc_site *site,
		       struct uwc_range target)
{
	struct uwc_place source = uwc_place_at(&entries->in, site->vaddr);
	struct uwc_range range;

	if (site->flow != UWC_FLOW_JUMP || uwc_range_has(target, site->vaddr) ||
	    !find_entry(entries->code, &source, &range) || has_entry(entries, range.start))
		return;
	/* Many bytes only look like a jump into the middle of a function. */
	if (site->target == target.start ||
	    uwc_site_is_jump(entries->code, &source, site, range.start))
		add_range(entries, range);
}

/* Adds whatever jumps to an entry, and so on. */
static void add_jumpers(struct entries *entries)
{
	for (size_t i = 0; i < entries->count; i++) {
		struct uwc_range range = entries->ranges[i];
		struct uwc_site near[MAX_SHORT_JUMPS];
		size_t count = uwc_short_jumps_to(entries->code, &entries->in, range, near,
						  UWC_COUNT(near));
		struct uwc_site_cursor cursor = uwc_sites_into(&entries->in, range);
		struct uwc_site site;

		cursor.undecoded = range;
		while (count-- > 0)
			add_jumper(entries, &near[count], range);
		while (entries->count < MAX_ENTRIES && cursor.seen < MAX_REFERENCES &&
		       uwc_sites_next(entries->code, &cursor, &site))
			add_jumper(entries, &site, range);
	}
}

/* Adds the slots that `importer` binds to the names of a function of another module, or its own. */
static void add_slots(struct entries *importer, unwcore_module *exporter, uint64_t start)
{
	for (size_t choice = 0; choice < MAX_NAMES; choice++) {
		struct uwc_binary *binary = uwc_module_lock(exporter);
		const char *names[MAX_NAMES];
		char name[MAX_NAME_BYTES];
		uint64_t slots[MAX_SLOTS];
		size_t count =
			binary ? uwc_linkage_export_names(binary, start, names, MAX_NAMES) : 0;
		bool named = choice < count && strlen(names[choice]) < sizeof(name);

		if (named)
			memcpy(name, names[choice], strlen(names[choice]) + 1);
		if (binary)
			uwc_module_unlock(binary);
		if (!named || !(binary = uwc_module_lock(importer->in.module)))
			return;
		count = uwc_linkage_import_slots(binary, name, slots, MAX_SLOTS);
		uwc_module_unlock(binary);
		while (count-- > 0)
			add_range(importer, (struct uwc_range){ slots[count], slots[count] + 1 });
	}
}

/* The slots of a module that hold what a resolver returns, with no name involved. */
struct resolved_slots {
	size_t count;
	struct {
		uint64_t slot;
		uint64_t resolver;
	} items[];
};

/* Only counts them if `slots` is NULL. */
static size_t list_resolved_slots(struct uwc_binary *binary, struct resolved_slots *slots,
				  size_t most)
{
	const struct uwc_stub *stubs;
	size_t stub_count = uwc_linkage_stubs(binary, &stubs);
	size_t count = 0;

	for (size_t i = 0; i < stub_count && count < most; i++) {
		struct uwc_slot slot;

		if (!uwc_linkage_slot(binary, stubs[i].slot, &slot) ||
		    slot.kind != UWC_SLOT_RESOLVED)
			continue;
		if (slots) {
			slots->items[count].slot = stubs[i].slot;
			slots->items[count].resolver = slot.target;
		}
		count++;
	}
	return count;
}

/* NULL if out of memory. */
static const struct resolved_slots *resolved_slots_of(struct uwc_code *code, unwcore_module *module)
{
	const struct resolved_slots *known =
		uwc_memo_find(&code->memo, UWC_ASK_RESOLVED_SLOTS, module, 0);
	struct uwc_binary *binary = known ? NULL : uwc_module_lock(module);
	struct resolved_slots *slots;
	size_t count;

	if (!binary)
		return known;
	count = list_resolved_slots(binary, NULL, SIZE_MAX);
	slots = uwc_memo_add(&code->memo, UWC_ASK_RESOLVED_SLOTS, module, 0,
			     sizeof(*slots) + count * sizeof(slots->items[0]));
	if (slots)
		slots->count = list_resolved_slots(binary, slots, count);
	uwc_module_unlock(binary);
	return slots;
}

static void add_resolved_slots(struct entries *importer, uint64_t resolver)
{
	const struct resolved_slots *slots = resolved_slots_of(importer->code, importer->in.module);

	for (size_t i = 0; slots && i < slots->count; i++)
		if (slots->items[i].resolver == resolver)
			add_range(importer, (struct uwc_range){ slots->items[i].slot,
								slots->items[i].slot + 1 });
}

static bool is_ifunc(unwcore_module *module, uint64_t start)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	struct uwc_symbol symbol;
	bool found = binary && uwc_linkage_function(binary, start, &symbol) && symbol.ifunc &&
		     symbol.start == start;

	if (binary)
		uwc_module_unlock(binary);
	return found;
}

/* An IFUNC resolver computes the address of each implementation. */
static void add_ifunc_slots(struct entries *importer, const struct entries *own, uint64_t start)
{
	struct uwc_site_cursor cursor =
		uwc_sites_into(&own->in, (struct uwc_range){ start, start + 1 });
	struct uwc_site site;

	while (cursor.seen < MAX_REFERENCES && uwc_sites_next(own->code, &cursor, &site)) {
		struct uwc_place user = uwc_place_at(&own->in, site.vaddr);
		struct uwc_range resolver;

		if (site.flow != UWC_FLOW_NEXT || !site.length ||
		    !uwc_code_function(own->code, &user, &resolver))
			continue;
		if (is_ifunc(user.module, resolver.start))
			add_slots(importer, user.module, resolver.start);
		if (importer->in.module == user.module)
			add_resolved_slots(importer, resolver.start);
	}
}

static void add_imports(struct entries *importer, const struct entries *own)
{
	for (size_t i = 0, count = own->count; i < count; i++) {
		add_slots(importer, own->in.module, own->ranges[i].start);
		add_ifunc_slots(importer, own, own->ranges[i].start);
	}
	add_jumpers(importer);
}

static bool find_own_entries(struct entries *own, const struct uwc_place *callee)
{
	const struct entries *known;
	uint64_t key;
	size_t size;
	void *kept;

	uwc_memo_trim(&own->code->memo);
	if (!callee->arch->find_branch || !callee->module ||
	    !find_entry(own->code, callee, &own->ranges[0]))
		return false;
	/* The end tells apart two readings of one function's bounds. */
	key = own->ranges[0].start ^ own->ranges[0].end << 32;
	known = uwc_memo_find(&own->code->memo, UWC_ASK_ENTRIES, callee->module, key);
	if (known && known->ranges[0].start == own->ranges[0].start) {
		own->count = known->count;
		memcpy(own->ranges, known->ranges, own->count * sizeof(own->ranges[0]));
		return true;
	}
	own->count = 1;
	add_jumpers(own);
	size = offsetof(struct entries, ranges) + own->count * sizeof(own->ranges[0]);
	if (!known && (kept = uwc_memo_add(&own->code->memo, UWC_ASK_ENTRIES, callee->module, key,
					   size)) != NULL)
		memcpy(kept, own, size);
	return true;
}

size_t uwc_code_callers(struct uwc_code *code, unwcore_module *in, const struct uwc_place *callee,
			struct uwc_site *sites, size_t capacity)
{
	struct entries own = { .code = code, .in = *callee };
	struct entries foreign = own;
	struct entries *entries = in == callee->module ? &own : &foreign;
	size_t count = 0;

	foreign.in.module = in;
	if (!in || !find_own_entries(&own, callee))
		return 0;
	add_imports(entries, &own);
	if (entries == &foreign) {
		/* The module may call its own exports through the PLT too. */
		add_imports(&own, &own);
		add_imports(&foreign, &own);
	}
	for (size_t i = 0; i < entries->count; i++) {
		uint64_t start = entries->ranges[i].start;
		struct uwc_site_cursor cursor =
			uwc_sites_into(&entries->in, (struct uwc_range){ start, start + 1 });

		while (count < capacity && uwc_sites_next(code, &cursor, &sites[count]))
			count += sites[count].flow == UWC_FLOW_CALL;
	}
	return count;
}

bool uwc_code_address_taken(struct uwc_code *code, const struct uwc_place *place)
{
	struct entries own = { .code = code, .in = *place };

	if (!find_own_entries(&own, place) || own.count == MAX_ENTRIES)
		return true;
	for (size_t i = 0; i < own.count; i++) {
		uint64_t start = own.ranges[i].start;
		struct uwc_site_cursor cursor =
			uwc_sites_into(place, (struct uwc_range){ start, start + 1 });
		struct uwc_site site;

		while (uwc_sites_next(code, &cursor, &site))
			if (site.flow == UWC_FLOW_NEXT)
				return true;
	}
	return false;
}
