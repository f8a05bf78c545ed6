/* SPDX-License-Identifier: MIT */
/* The life of a binary's DWARF part, and the answer for one address. */
#include <errno.h>
#include <setjmp.h>

#include "find/find.h"
#include "names/debug.h"

/*
 * By default libdw exits when it runs out of memory. Its handler gets no argument and must not
 * return, so the way back is kept per thread, for the length of a call.
 */
static _Thread_local jmp_buf *escape;

__attribute__((noreturn)) static void out_of_memory(void)
{
	longjmp(*escape, 1);
}

static void destroy(void *data)
{
	struct uwc_dwarf *dwarf = data;

	uwc_image_close(&dwarf->main);
	uwc_image_close(&dwarf->alt);
	if (dwarf->alt_file)
		uwc_elf_close(dwarf->alt_file);
	uwc_arena_clear(&dwarf->arena);
	uwc_map_clear(&dwarf->names, NULL);
	uwc_map_clear(&dwarf->children, NULL);
	uwc_map_clear(&dwarf->paths, NULL);
	free(dwarf->code.items);
	free(dwarf->listed.items);
	free(dwarf->unlisted.items);
	free(dwarf->found_hosts.items);
	free(dwarf->found_calls.items);
	free(dwarf->found_extents.items);
	free(dwarf->found_children.items);
	free(dwarf->path.items);
	free(dwarf->frames.items);
	free(dwarf->text.items);
	free(dwarf);
}

static bool has_dwarf(const struct uwc_elf *file)
{
	return file && uwc_elf_section(file, ".debug_info");
}

static void warn(const struct uwc_binary *binary, const char *problem)
{
	const struct uwc_identity *identity = uwc_module_identity(binary->module);

	uwc_log(identity->store, UNWCORE_LOG_WARNING, "%s: %s", identity->id.path, problem);
}

static void open_alt(struct uwc_dwarf *dwarf, struct uwc_binary *binary)
{
	struct uwc_finder *finder = uwc_store_finder(uwc_module_identity(binary->module)->store);
	struct uwc_elf *file;

	if (!uwc_elf_section(dwarf->file, ".gnu_debugaltlink") &&
	    !uwc_elf_section(dwarf->file, ".debug_sup"))
		return;

	int status = uwc_find_alt(finder, dwarf->file, &file);

	if (!uwc_fed(&dwarf->ledger, status != UNWCORE_E_NO_MEMORY))
		return;
	if (status == 0) {
		dwarf->alt_file = file;
		*dwarf->ledger.bytes += UWC_OPEN_ELF_BYTES;
		binary->part_files += file->fd >= 0;
	}
	if (status == 0 && uwc_image_plan(&dwarf->alt, file, &dwarf->ledger) &&
	    uwc_image_open(&dwarf->alt, out_of_memory))
		dwarf_setalt(dwarf->main.dwarf, dwarf->alt.dwarf);
	else if (!dwarf->ledger.starved)
		warn(binary,
		     "its dwz file is missing or damaged, so some inline frames are left out");
}

static void open_dwarf(struct uwc_dwarf *dwarf, struct uwc_binary *binary)
{
	dwarf->opened = true;
	dwarf->file = binary->file;
	if (!has_dwarf(dwarf->file))
		uwc_fed(&dwarf->ledger, uwc_debug_file_of(binary, &dwarf->file));
	if (!has_dwarf(dwarf->file))
		return;
	if (uwc_image_plan(&dwarf->main, dwarf->file, &dwarf->ledger) &&
	    uwc_image_open(&dwarf->main, out_of_memory) && dwarf->main.units.count) {
		open_alt(dwarf, binary);
		uwc_dwarf_index_units(dwarf);
	} else if (!dwarf->ledger.starved) {
		warn(binary,
		     "its DWARF is damaged or unsupported, so it has no inline frames or lines");
	}
}

static const struct uwc_span *find_host(struct uwc_dwarf *dwarf, struct uwc_unit_index *index,
					uint64_t vaddr)
{
	const struct uwc_span *span = NULL;

	for (int deep = 0; deep < 2 && !span; deep++) {
		const struct uwc_sorted_spans *hosts = uwc_dwarf_hosts(dwarf, index, deep);

		if (!hosts)
			break;
		span = uwc_spans_find(hosts->items, hosts->count, vaddr);
	}
	return span;
}

static const char *call_name(struct uwc_dwarf *dwarf, struct uwc_call *call, Dwarf_Die *die,
			     uint32_t flags)
{
	if (flags & UNWCORE_NAMING_MANGLED)
		return uwc_dwarf_name(dwarf, die, true);
	if (!call->name)
		call->name = uwc_dwarf_name(dwarf, die, false);
	return call->name;
}

/*
 * Turns `dwarf->path` into frames. The innermost has the address's own line, and each other that of
 * its call. Without inline frames the host so keeps a line in its own source.
 */
static void add_frames(struct uwc_dwarf *dwarf, struct uwc_unit *unit, struct uwc_host *host,
		       uint64_t vaddr, uint32_t flags)
{
	struct uwc_source_frame frame = { 0 };

	if (flags & UNWCORE_NAMING_LINES)
		uwc_dwarf_line_at(dwarf, unit, vaddr, &frame);
	for (size_t i = host ? dwarf->path.count : 0; i-- > 0;) {
		struct uwc_call *call = &host->calls[dwarf->path.items[i]];
		Dwarf_Die die = uwc_entry_at(&unit->index->root, call->entry);

		if (flags & UNWCORE_NAMING_INLINE) {
			frame.name = call_name(dwarf, call, &die, flags);
			dwarf->frames.items[dwarf->frames.count++] = frame;
		}
		frame = (struct uwc_source_frame){ 0 };
		if (flags & UNWCORE_NAMING_LINES)
			uwc_dwarf_call_line(dwarf, unit, &die, &frame);
	}
	dwarf->frames.items[dwarf->frames.count++] = frame;
}

static void find(struct uwc_dwarf *dwarf, uint64_t vaddr, uint32_t flags, bool name_host,
		 struct uwc_source *source)
{
	struct uwc_unit *unit = uwc_dwarf_unit_at(dwarf, vaddr);
	struct uwc_unit_index *index = unit ? uwc_dwarf_unit_index(dwarf, unit) : NULL;

	if (!index)
		return;

	const struct uwc_span *span = find_host(dwarf, index, vaddr);
	struct uwc_host *host = span ? span->item : NULL;

	dwarf->path.count = dwarf->frames.count = 0;
	if (host && flags & (UNWCORE_NAMING_INLINE | UNWCORE_NAMING_LINES) &&
	    !uwc_dwarf_find_calls(dwarf, index, host, vaddr))
		return;
	if (!UWC_LIST_RESERVE(&dwarf->ledger, dwarf->frames, dwarf->path.count + 1))
		return;
	add_frames(dwarf, unit, host, vaddr, flags);
	*source = (struct uwc_source){ dwarf->frames.items, dwarf->frames.count, 0 };
	if (host && name_host) {
		Dwarf_Die die = uwc_entry_at(&index->root, host->entry);

		dwarf->frames.items[source->count - 1].name =
			uwc_dwarf_name(dwarf, &die, flags & UNWCORE_NAMING_MANGLED);
		source->start = span->start;
	}
}

/* False if memory ran out, here or in libdw. */
static bool find_guarded(struct uwc_dwarf *dwarf, struct uwc_binary *binary, uint64_t vaddr,
			 uint32_t flags, bool name_host, struct uwc_source *source)
{
	jmp_buf way_back;

	if (setjmp(way_back)) {
		escape = NULL;
		return false;
	}
	escape = &way_back;
	if (!dwarf->opened)
		open_dwarf(dwarf, binary);
	errno = 0;
	dwarf_errno();
	if (dwarf->main.dwarf && !dwarf->ledger.starved)
		find(dwarf, vaddr, flags, name_host, source);
	escape = NULL;
	/* libdw's error numbers are private, so errno has to tell which kind it had. */
	return !dwarf->ledger.starved && !(errno == ENOMEM && dwarf_errno() != 0);
}

int uwc_source_find(struct uwc_binary *binary, uint64_t vaddr, uint32_t flags, bool name_host,
		    struct uwc_source *source)
{
	struct uwc_part *part = &binary->parts[UWC_PART_DWARF];
	struct uwc_dwarf *dwarf = part->data;

	*source = (struct uwc_source){ 0 };
	if (!dwarf) {
		dwarf = calloc(1, sizeof(*dwarf));
		if (!dwarf)
			return UNWCORE_E_NO_MEMORY;
		*part = (struct uwc_part){ dwarf, destroy, sizeof(*dwarf) };
	}
	if (dwarf->opened && !dwarf->main.dwarf)
		return 0;
	dwarf->ledger.bytes = &part->bytes;
	if (find_guarded(dwarf, binary, vaddr, flags, name_host, source))
		return 0;
	/* What is half built, above all in libdw, cannot be trusted. The next call starts anew. */
	binary->part_files -= dwarf->alt_file && dwarf->alt_file->fd >= 0;
	destroy(dwarf);
	*part = (struct uwc_part){ 0 };
	return UNWCORE_E_NO_MEMORY;
}
