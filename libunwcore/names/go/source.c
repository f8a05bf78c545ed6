/* SPDX-License-Identifier: MIT */
/* Names, lines and inline frames from Go's function table. */
#include "names/go/source.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/strings.h"
#include "tables/go/pclntab.h"

/* Go stops inlining long before this. */
#define MAX_INLINE_DEPTH 1024
#define MIDDLE_DOT "\xc2\xb7"

/* The Go part of a binary. */
struct go_names {
	struct uwc_pclntab table;
	enum uwc_go_state state;
	bool has_warned;

	/* The function that was last asked about. */
	size_t count_up_to; /* its number plus 1, or 0 for none */
	struct uwc_go_function function;
	uwc_go_runs values[UWC_GO_VALUES_COUNT];

	UWC_ARRAY(struct uwc_source_frame) frames;
	struct uwc_arena strings;
	struct uwc_map respelled; /* by the address of the table's string */
};

static void clear(void *data)
{
	struct go_names *go = data;

	uwc_pclntab_close(&go->table);
	for (size_t kind = 0; kind < UWC_GO_VALUES_COUNT; kind++)
		free(go->values[kind].items);
	free(go->frames.items);
	uwc_arena_clear(&go->strings);
	uwc_map_clear(&go->respelled, NULL);
}

static void warn(const struct uwc_binary *binary, struct go_names *go, const char *problem)
{
	if (!go->has_warned && !binary->account.out_of_memory)
		uwc_log(binary->finder->options, UNWCORE_LOG_WARNING,
			"%s: its Go function table is %s", binary->id->path, problem);
	go->has_warned = true;
}

static void warn_of_damage(const struct uwc_binary *binary, struct go_names *go)
{
	warn(binary, go, "damaged, so some functions have no names");
}

/* NULL if the binary has no readable table. */
static struct go_names *names_of(struct uwc_binary *binary)
{
	struct go_names *go = uwc_binary_part(binary, UWC_PART_GO, sizeof(*go), clear);

	if (go && !go->table.account) {
		go->strings.account = go->respelled.account = &binary->account;
		go->state = uwc_pclntab_open(&go->table, binary, &binary->account);
		if (go->state == UWC_GO_UNREADABLE)
			warn(binary, go,
			     "damaged or not in the form of Go 1.18 to 1.27, so it gives no names");
	}
	return go && go->state == UWC_GO_FOUND ? go : NULL;
}

static bool read_function(struct go_names *go, size_t number)
{
	if (go->count_up_to == number + 1)
		return true;
	go->count_up_to = 0;
	if (!uwc_pclntab_function(&go->table, number, &go->function,
				  &go->values[UWC_GO_FRAME_SIZE]))
		return false;
	for (enum uwc_go_values kind = UWC_GO_FILE; kind < UWC_GO_VALUES_COUNT; kind++)
		if (!uwc_pclntab_values(&go->table, &go->function, kind, &go->values[kind]))
			return false;
	go->count_up_to = number + 1;
	return true;
}

static int32_t value_at(const struct go_names *go, enum uwc_go_values kind, uint64_t vaddr)
{
	const struct uwc_go_run *run = uwc_go_run_at(&go->values[kind], vaddr);

	return run ? run->value : -1;
}

/* Go's DWARF has "." as each unit's directory, so a relative path there begins with that. */
static const char *path_as_in_dwarf(struct go_names *go, const char *path)
{
	bool is_complete = path[0] == '/' || uwc_starts_with(path, "./");
	const char *known = is_complete ? path : uwc_map_find_address(&go->respelled, path);
	char *text = known ? NULL : uwc_arena_alloc(&go->strings, sizeof("./") + strlen(path));

	if (!text)
		return known;
	stpcpy(stpcpy(text, "./"), path);
	return uwc_map_add(&go->respelled, (uintptr_t)path, text) ? text : NULL;
}

/* The linker writes the middle dot, which numbers local types, as a full stop in symbols. */
static const char *name_as_in_symbols(struct go_names *go, const char *name)
{
	const char *known =
		strstr(name, MIDDLE_DOT) ? uwc_map_find_address(&go->respelled, name) : name;
	char *text = known ? NULL : uwc_arena_alloc(&go->strings, strlen(name) + 1);
	const char *rest = name;
	char *end = text;

	if (!text)
		return known;
	for (const char *dot; (dot = strstr(rest, MIDDLE_DOT)); rest = dot + strlen(MIDDLE_DOT))
		end = stpcpy(mempcpy(end, rest, dot - rest), ".");
	stpcpy(end, rest);
	return uwc_map_add(&go->respelled, (uintptr_t)name, text) ? text : NULL;
}

/* Names and paths are spelled as the program has them before it is stripped. */
static bool add_frame(struct go_names *go, const char *name, uint64_t vaddr, uint32_t flags)
{
	struct uwc_source_frame frame = { .name = name };

	if (flags & UNWCORE_NAMING_LINES) {
		const char *file = uwc_pclntab_file_name(&go->table, &go->function,
							 value_at(go, UWC_GO_FILE, vaddr));
		int32_t line = value_at(go, UWC_GO_LINE, vaddr);

		if (!file)
			return false;
		frame.file = file[0] ? path_as_in_dwarf(go, file) : NULL;
		frame.line = file[0] && line > 0 ? line : 0;
	}
	return name && name[0] && UWC_ARRAY_ADD(go->table.account, go->frames, frame);
}

/*
 * Adds the frames, innermost first. Where main() inlines f(), the call names f, and its site is an
 * instruction that counts as main's own and has the line of the call. A call comes after the
 * enclosing one in the tree.
 */
static bool add_frames(struct go_names *go, uint64_t vaddr, uint32_t flags)
{
	const char *name = uwc_pclntab_function_name(&go->table, go->function.name);
	int32_t index = value_at(go, UWC_GO_CALL, vaddr);

	for (unsigned depth = 0;
	     index != -1 && flags & (UNWCORE_NAMING_INLINE | UNWCORE_NAMING_LINES); depth++) {
		struct uwc_go_call call;

		if (depth == MAX_INLINE_DEPTH ||
		    !uwc_pclntab_call(&go->table, &go->function, index, &call) ||
		    value_at(go, UWC_GO_CALL, call.site) >= index ||
		    (flags & UNWCORE_NAMING_INLINE &&
		     !add_frame(go, uwc_pclntab_function_name(&go->table, call.name), vaddr,
				flags)))
			return false;
		vaddr = call.site;
		index = value_at(go, UWC_GO_CALL, vaddr);
	}
	return name && add_frame(go, name_as_in_symbols(go, name), vaddr, flags);
}

static void reverse(struct uwc_source_frame *frames, size_t count)
{
	for (size_t i = 0; i < count / 2; i++) {
		struct uwc_source_frame inner = frames[i];

		frames[i] = frames[count - 1 - i];
		frames[count - 1 - i] = inner;
	}
}

struct uwc_source_frames uwc_go_source(struct uwc_binary *binary, uint64_t vaddr, uint32_t flags)
{
	const struct uwc_source_frames none = { 0 };
	struct go_names *go = names_of(binary);
	size_t count = go ? uwc_pclntab_count_up_to(&go->table, vaddr) : 0;

	if (!count || vaddr >= uwc_pclntab_start(&go->table, count))
		return none;

	bool is_intact = read_function(go, count - 1);

	if (is_intact && vaddr >= go->function.code.end)
		return none;
	go->frames.count = 0;
	if (!is_intact || !add_frames(go, vaddr, flags)) {
		warn_of_damage(binary, go);
		return none;
	}
	reverse(go->frames.items, go->frames.count);
	return (struct uwc_source_frames){ .frames = go->frames.items,
					   .count = go->frames.count,
					   .start = go->function.code.start };
}

void uwc_go_boundaries(struct uwc_binary *binary, uwc_boundaries *boundaries)
{
	struct uwc_account *account = &binary->account;
	struct go_names *go = names_of(binary);

	for (size_t i = 0; go && i < go->table.module.function_count && !account->out_of_memory;
	     i++) {
		if (!read_function(go, i)) {
			warn_of_damage(binary, go);
			continue;
		}
		if (!UWC_ARRAY_ADD(account, *boundaries, go->function.code.start) ||
		    !UWC_ARRAY_ADD(account, *boundaries, go->function.code.end))
			return;
		for (enum uwc_go_values kind = UWC_GO_FILE; kind < UWC_GO_VALUES_COUNT; kind++)
			for (size_t run = 0; run < go->values[kind].count; run++)
				if (!UWC_ARRAY_ADD(account, *boundaries,
						   go->values[kind].items[run].end))
					return;
	}
}
