/* SPDX-License-Identifier: MIT */
/* The calls that can have made a frame: the call check, run backwards. */

#include "base/array.h"
#include "code/xrefs.h"

#define MAX_ENTRIES 32
#define MAX_JUMPS 16 /* to one entry */
#define MAX_RESOLVERS 4
#define MAX_CALLERS 256 /* of one entry */
#define MAX_NAMES 8
#define MAX_SLOTS 4

/* Functions, stubs and bound words of one module, each of which leads to the callee. */
struct entry_points {
	struct uwc_code *code;
	struct uwc_pc in; /* any pc of that module */
	enum uwc_index_extent extent;
	size_t count;
	size_t searched; /* for the jumps to them */
	struct uwc_range ranges[MAX_ENTRIES];
};

static bool has_entry(const struct entry_points *entries, uint64_t start)
{
	for (size_t i = 0; i < entries->count; i++)
		if (entries->ranges[i].start == start)
			return true;
	return false;
}

static void add_range(struct entry_points *entries, struct uwc_range range)
{
	if (entries->count < MAX_ENTRIES && !has_entry(entries, range.start))
		entries->ranges[entries->count++] = range;
}

static bool find_entry(struct uwc_code *code, const struct uwc_pc *pc, struct uwc_range *range)
{
	return uwc_code_stub(code, pc, range) || uwc_code_function(code, pc, range);
}

/* Adds whatever jumps to the start of an entry, and so on. */
static void add_jumpers(struct entry_points *entries)
{
	while (entries->searched < entries->count && entries->count < MAX_ENTRIES) {
		struct uwc_range range = entries->ranges[entries->searched++];
		struct uwc_pc start = uwc_pc_at(&entries->in, range.start);
		uint64_t jumps[MAX_JUMPS];
		size_t count = uwc_code_short_jumps(entries->code, &start, jumps, MAX_JUMPS);

		count += uwc_code_references(
			entries->code, &start, UWC_REFERENCE_JUMP,
			uwc_code_index_range(entries->code, &start, entries->extent), jumps + count,
			MAX_JUMPS - count);
		for (size_t j = 0; j < count; j++) {
			struct uwc_pc source = uwc_pc_at(&start, jumps[j]);
			struct uwc_range jumper;

			if (!uwc_range_has(range, source.vaddr) &&
			    find_entry(entries->code, &source, &jumper))
				add_range(entries, jumper);
		}
	}
}

/* The PLT may be far from the slot, in a module that is too large to index. */
static void add_slot(struct entry_points *importer, uint64_t slot)
{
	const struct uwc_plt_stub *stubs;
	size_t count = uwc_code_stubs(importer->code, importer->in.module, &stubs);

	add_range(importer, (struct uwc_range){ slot, slot + 1 });
	for (size_t i = 0; i < count; i++)
		if (stubs[i].slot == slot)
			add_range(importer, (struct uwc_range){ stubs[i].start, stubs[i].end });
}

/* Adds the slots that `importer` binds to the names of a function of another module, or its own. */
static void add_slots(struct entry_points *importer, unwcore_module *exporter, uint64_t start)
{
	struct uwc_code *code = importer->code;
	const char *names[MAX_NAMES];
	size_t name_count =
		uwc_module_export_names(&code->memo.arena, exporter, start, names, MAX_NAMES);

	for (size_t i = 0; i < name_count; i++) {
		uint64_t slots[MAX_SLOTS];
		size_t count = uwc_module_import_slots(code->account, importer->in.module, names[i],
						       slots, MAX_SLOTS);

		while (count-- > 0)
			add_slot(importer, slots[count]);
	}
}

/* For each of the module's stubs, the IFUNC resolver that fills its slot, or 0. */
static const uint64_t *resolvers_of_stubs(struct uwc_code *code, unwcore_module *module,
					  const struct uwc_plt_stub *stubs, size_t count)
{
	const uint64_t *known =
		uwc_memo_find(&code->memo, uwc_question_key(UWC_ASK_RESOLVED_SLOTS, module, 0));
	uint64_t *resolvers =
		known ? NULL
		      : uwc_memo_add(&code->memo,
				     uwc_question_key(UWC_ASK_RESOLVED_SLOTS, module, 0),
				     count * sizeof(resolvers[0]));

	for (size_t i = 0; resolvers && i < count; i++) {
		struct uwc_got_slot slot;
		bool found = uwc_module_got_slot(code->account, module, stubs[i].slot, &slot, NULL);

		resolvers[i] = found && slot.kind == UWC_GOT_IFUNC ? slot.target : 0;
	}
	return known ? known : resolvers;
}

/* Adds the slots that hold what a resolver returns, with no name involved. */
static void add_resolved_slots(struct entry_points *importer, uint64_t resolver)
{
	const struct uwc_plt_stub *stubs;
	size_t count = uwc_code_stubs(importer->code, importer->in.module, &stubs);
	const uint64_t *resolvers =
		count ? resolvers_of_stubs(importer->code, importer->in.module, stubs, count)
		      : NULL;

	for (size_t i = 0; resolvers && i < count; i++)
		if (resolvers[i] == resolver)
			add_slot(importer, stubs[i].slot);
}

static bool is_ifunc(struct uwc_code *code, unwcore_module *module, uint64_t start)
{
	struct uwc_symbol symbol;

	return uwc_module_symbol(code->account, module, start, &symbol) && symbol.ifunc &&
	       symbol.start == start;
}

/* An IFUNC resolver computes the address of each implementation. */
static void add_ifunc_slots(struct entry_points *importer, const struct entry_points *own,
			    uint64_t start)
{
	struct uwc_pc function = uwc_pc_at(&own->in, start);
	uint64_t users[MAX_RESOLVERS];
	size_t count = uwc_code_references(own->code, &function, UWC_REFERENCE_ADDRESS,
					   uwc_code_index_range(own->code, &function, own->extent),
					   users, MAX_RESOLVERS);

	for (size_t i = 0; i < count; i++) {
		struct uwc_pc user = uwc_pc_at(&function, users[i]);
		struct uwc_range resolver;

		if (!uwc_code_function(own->code, &user, &resolver))
			continue;
		if (is_ifunc(own->code, user.module, resolver.start))
			add_slots(importer, user.module, resolver.start);
		if (importer->in.module == user.module)
			add_resolved_slots(importer, resolver.start);
	}
}

static void add_imports(struct entry_points *importer, const struct entry_points *own)
{
	for (size_t i = 0, count = own->count; i < count; i++) {
		add_slots(importer, own->in.module, own->ranges[i].start);
		add_ifunc_slots(importer, own, own->ranges[i].start);
	}
	add_jumpers(importer);
}

/* A list of their starts. NULL if the callee's bounds are not known, or out of memory. */
static const uint64_t *entries_of(struct uwc_code *code, unwcore_module *in,
				  enum uwc_index_extent extent, const struct uwc_pc *callee)
{
	uint64_t key = uwc_memo_key_with(uwc_pc_lookup_vaddr(callee) << 1 | extent, in);
	const uint64_t *known =
		uwc_memo_find(&code->memo, uwc_question_key(UWC_ASK_ENTRIES, callee->module, key));

	if (known)
		return known;

	struct entry_points own = { .code = code, .in = *callee, .extent = extent, .count = 1 };
	struct entry_points foreign = { .code = code, .in = *callee, .extent = extent };
	struct entry_points *entries = in == callee->module ? &own : &foreign;
	uint64_t starts[MAX_ENTRIES];

	if (!find_entry(code, callee, &own.ranges[0]))
		return NULL;
	foreign.in.module = in;
	add_jumpers(&own);
	/* A module may call its own exports through the PLT too. */
	add_imports(&own, &own);
	if (entries == &foreign)
		add_imports(&foreign, &own);
	for (size_t i = 0; i < entries->count; i++)
		starts[i] = entries->ranges[i].start;
	return uwc_memo_add_list(&code->memo,
				 uwc_question_key(UWC_ASK_ENTRIES, callee->module, key), starts,
				 entries->count);
}

/* The calls to one entry from within a range, as a list. */
static const uint64_t *calls_to(struct uwc_code *code, const struct uwc_pc *entry,
				struct uwc_range within, enum uwc_index_extent extent)
{
	uint64_t key = entry->vaddr ^ (within.end << 1 | extent) << 32;
	const uint64_t *known =
		uwc_memo_find(&code->memo, uwc_question_key(UWC_ASK_CALLERS, entry->module, key));
	uint64_t vaddrs[MAX_CALLERS];

	return known ? known
		     : uwc_memo_add_list(&code->memo,
					 uwc_question_key(UWC_ASK_CALLERS, entry->module, key),
					 vaddrs,
					 uwc_code_references(code, entry, UWC_REFERENCE_CALL,
							     within, vaddrs, MAX_CALLERS));
}

size_t uwc_code_callers(struct uwc_code *code, const struct uwc_pc *near,
			enum uwc_index_extent extent, const struct uwc_pc *callee, uint64_t *vaddrs,
			size_t capacity)
{
	if (!callee->arch->scanner || !callee->module || !near->module)
		return 0;
	uwc_memo_trim(&code->memo);

	const uint64_t *entries = entries_of(code, near->module, extent, callee);
	struct uwc_range within = uwc_code_index_range(code, near, extent);
	size_t count = 0;

	for (size_t i = 1; entries && i <= entries[0]; i++) {
		struct uwc_pc entry = uwc_pc_at(near, entries[i]);

		count += uwc_memo_copy_list(calls_to(code, &entry, within, extent), vaddrs + count,
					    capacity - count);
	}
	return count;
}
