/* SPDX-License-Identifier: MIT */
/* What a module's tables, symbols and relocations say of its code. */
#include <stdlib.h>

#include "base/array.h"
#include "binary/linkage.h"
#include "code/context.h"

#define MODE_EVIDENCE_BYTES 128
#define MAX_PLT_HEADER_BYTES 20

/* Functions of the C, C++, Objective-C, Fortran and Python runtimes that never return. */
static const char *const never_return[] = {
	"_Exit",
	"_Unwind_Resume",
	"_ZSt9terminatev",
	"_ZSt10unexpectedv",
	"__assert",
	"__assert2",
	"__assert_fail",
	"__assert_perror_fail",
	"__chk_fail",
	"__cxa_bad_cast",
	"__cxa_bad_typeid",
	"__cxa_call_terminate",
	"__cxa_call_unexpected",
	"__cxa_deleted_virtual",
	"__cxa_end_cleanup",
	"__cxa_pure_virtual",
	"__cxa_rethrow",
	"__cxa_throw",
	"__cxa_throw_bad_array_new_length",
	"__fortify_fail",
	"__libc_fatal",
	"__libc_start_main",
	"__longjmp_chk",
	"__pthread_unwind_next",
	"__stack_chk_fail",
	"_dl_fatal_printf",
	"_dl_signal_error",
	"_dl_signal_exception",
	"_exit",
	"_gfortran_runtime_error",
	"_gfortran_runtime_error_at",
	"_gfortran_stop_string",
	"_longjmp",
	"_Py_FatalErrorFunc",
	"abort",
	"err",
	"errx",
	"exit",
	"longjmp",
	"objc_exception_throw",
	"pthread_exit",
	"Py_Exit",
	"Py_FatalError",
	"quick_exit",
	"siglongjmp",
	"thrd_exit",
	"verr",
	"verrx",
};

static bool import_returns(const char *name)
{
	for (size_t i = 0; i < UWC_COUNT(never_return); i++)
		if (!strcmp(name, never_return[i]))
			return false;
	/* The helpers in namespace std that throw or report a failed assertion. */
	return strncmp(name, "_ZSt", 4) != 0 ||
	       !(strstr(name, "__throw_") || strstr(name, "assert_fail") ||
		 strstr(name, "rethrow_"));
}

static uint64_t own_export(struct uwc_binary *binary, const char *name)
{
	struct uwc_symbol symbol;

	if (!name[0] || !uwc_linkage_exports(binary, name, &symbol, 1) || symbol.ifunc)
		return 0;
	return symbol.start | symbol.mode;
}

const struct uwc_binding *uwc_code_binding(struct uwc_code *code, unwcore_module *module,
					   uint64_t slot)
{
	const struct uwc_binding *known = uwc_memo_find(&code->memo, UWC_ASK_BINDING, module, slot);
	struct uwc_binary *binary = known ? NULL : uwc_module_lock(module);
	struct uwc_binding *binding;
	struct uwc_slot found;
	const char *name;
	size_t name_size;
	bool bound;

	if (!binary)
		return known;
	bound = uwc_linkage_slot(binary, slot, &found) && found.kind != UWC_SLOT_ADDRESS;
	name = bound && found.kind == UWC_SLOT_IMPORT && found.name ? found.name : "";
	name_size = strlen(name) + 1;
	binding = uwc_memo_add(&code->memo, UWC_ASK_BINDING, module, slot,
			       sizeof(*binding) + name_size);
	if (binding) {
		memcpy(binding->name, name, name_size);
		binding->bound = bound;
		binding->ifunc = bound && found.kind == UWC_SLOT_RESOLVED;
		binding->returns = import_returns(name);
		binding->target = binding->ifunc ? found.target | found.mode
						 : own_export(binary, binding->name);
	}
	uwc_module_unlock(binary);
	return binding;
}

static void narrow_by_symbol(struct uwc_binary *binary, uint64_t vaddr, struct uwc_bounds *bounds)
{
	struct uwc_symbol symbol;

	if (!uwc_linkage_function(binary, vaddr, &symbol))
		return;
	if (vaddr - symbol.start < symbol.size) {
		bounds->range = (struct uwc_range){ symbol.start, symbol.start + symbol.size };
		bounds->exact = true;
	}
	if (symbol.start + symbol.size > bounds->range.start && !bounds->exact)
		bounds->range.start = symbol.start + symbol.size;
	if (symbol.start == bounds->range.start)
		bounds->first = symbol.start | symbol.mode;
}

struct uwc_bounds uwc_code_bounds(const struct uwc_place *place)
{
	struct uwc_binary *binary = uwc_module_lock(place->module);
	struct uwc_bounds bounds = { .range = { 0, UINT64_MAX } };
	uint64_t vaddr = uwc_place_inside(place);
	const struct uwc_segment *segment;

	if (!binary)
		return bounds;
	/* The linker merges the entries of an index, so one of those may cover many functions. */
	if (uwc_rules_function(binary, vaddr, &bounds.range)) {
		bounds.exact = !place->arch->index_format;
		bounds.first = bounds.exact ? bounds.range.start : 0;
	}
	if (!bounds.exact)
		narrow_by_symbol(binary, vaddr, &bounds);
	segment = uwc_binary_segment(binary, vaddr);
	if (segment && !bounds.exact) {
		bounds.range.start = UWC_MAX(bounds.range.start, segment->vaddr);
		bounds.range.end = UWC_MIN(bounds.range.end, segment->vaddr + segment->file_size);
	}
	uwc_module_unlock(binary);
	return bounds;
}

/* The PLT is in the first instruction set, apart from a switch to it before some stubs. */
static bool is_in_plt(struct uwc_binary *binary, const struct uwc_place *place)
{
	const struct uwc_stub *stubs;
	size_t count = uwc_linkage_stubs(binary, &stubs);
	struct uwc_stub stub;
	uint8_t bytes[UWC_MAX_INSN_BYTES];
	struct uwc_insn insn;
	struct uwc_bytes first = { bytes, 0, place->vaddr };

	if (count == 0 || (!uwc_linkage_stub(binary, place->vaddr, &stub) &&
			   stubs[0].start - place->vaddr > MAX_PLT_HEADER_BYTES))
		return false;
	first.size = uwc_binary_read(binary, place->vaddr, bytes, sizeof(bytes));
	return !place->arch->decode(first, place->arch->mode_mask, &insn) ||
	       insn.flow != UWC_FLOW_JUMP || insn.length == place->arch->word_size ||
	       (insn.flags & UWC_INSN_INDIRECT) || insn.target_state;
}

static bool mode_by_symbols(const struct uwc_place *place, uint16_t *mode)
{
	struct uwc_binary *binary = uwc_module_lock(place->module);
	struct uwc_symbol symbol;
	struct uwc_code_run run;
	bool found = true;

	if (!binary)
		return false;
	if (uwc_linkage_run(binary, place->vaddr, &run) && !run.is_data)
		*mode = run.mode;
	else if (uwc_linkage_function(binary, place->vaddr, &symbol) &&
		 place->vaddr - symbol.start < symbol.size)
		*mode = symbol.mode;
	else
		found = is_in_plt(binary, place);
	uwc_module_unlock(binary);
	return found;
}

bool uwc_code_certain_mode(const struct uwc_place *place, uint16_t *mode)
{
	const struct uwc_arch *arch = place->arch;

	*mode = place->state_known ? place->state : 0;
	if (place->state_known || !arch->mode_mask || !place->module)
		return true;
	/* Only the compact instruction set is aligned to less than a word. */
	if (place->vaddr % arch->word_size) {
		*mode = arch->mode_mask;
		return true;
	}
	return mode_by_symbols(place, mode) || !arch->guess_mode;
}

uint16_t uwc_code_mode(struct uwc_code *code, const struct uwc_place *place)
{
	uint8_t bytes[2 * MODE_EVIDENCE_BYTES];
	uint16_t mode;

	if (uwc_code_certain_mode(place, &mode))
		return mode;
	return place->arch->guess_mode(
		uwc_code_around(code, place, bytes, MODE_EVIDENCE_BYTES, MODE_EVIDENCE_BYTES),
		place->vaddr);
}

static bool find_stub(const struct uwc_place *place, struct uwc_stub *stub)
{
	struct uwc_binary *binary = uwc_module_lock(place->module);
	bool found = binary && uwc_linkage_stub(binary, uwc_place_inside(place), stub);

	if (binary)
		uwc_module_unlock(binary);
	return found;
}

bool uwc_code_stub(const struct uwc_place *place, struct uwc_range *range)
{
	struct uwc_stub stub;

	if (!find_stub(place, &stub))
		return false;
	*range = (struct uwc_range){ stub.start, stub.end };
	return true;
}

uint64_t uwc_code_stub_slot(const struct uwc_place *place)
{
	struct uwc_stub stub;

	return find_stub(place, &stub) ? stub.slot : 0;
}

uint64_t uwc_code_entry(unwcore_module *module)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	uint64_t entry = binary ? binary->entry : 0;

	if (binary)
		uwc_module_unlock(binary);
	return entry;
}

uint64_t uwc_code_lazy_entry(struct uwc_code *code, const struct uwc_place *place)
{
	struct uwc_binary *binary = uwc_module_lock(place->module);
	const struct uwc_stub *stubs;
	uint64_t entry = 0;
	uint64_t slot = 0;
	size_t count;

	if (!binary)
		return 0;
	count = uwc_linkage_stubs(binary, &stubs);
	for (size_t i = 0; i < count && !slot; i++) {
		struct uwc_slot found;

		if (uwc_linkage_slot(binary, stubs[i].slot, &found) && found.for_plt &&
		    found.kind == UWC_SLOT_IMPORT)
			slot = stubs[i].slot;
	}
	uwc_module_unlock(binary);
	if (slot)
		uwc_code_number(code, place->module, slot, place->arch->word_size, &entry);
	return entry;
}
