/* SPDX-License-Identifier: MIT */
/* What a module's tables, symbols and relocations say of its code. */
#include <stdlib.h>

#include "base/array.h"
#include "base/strings.h"
#include "code/context.h"

#define MODE_EVIDENCE_BYTES 128
#define MAX_PLT_HEADER_BYTES 20
#define MIN_BLANK_BYTES 4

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

const struct uwc_module_layout *uwc_code_layout(struct uwc_code *code, unwcore_module *module)
{
	static const struct uwc_module_layout none;
	struct uwc_memo_key key = uwc_question_key(UWC_ASK_LAYOUT, module, 0);
	const struct uwc_module_layout *known = uwc_memo_find(&code->memo, key);

	if (known)
		return known;

	struct uwc_module_layout found = uwc_module_layout(code->account, module);
	struct uwc_module_layout *kept =
		found.arch ? uwc_memo_add(&code->memo, key, sizeof(*kept)) : NULL;

	return kept ? memcpy(kept, &found, sizeof(found)) : &none;
}

static bool import_returns(const char *name)
{
	for (size_t i = 0; i < UWC_COUNT(never_return); i++)
		if (!strcmp(name, never_return[i]))
			return false;
	/* The helpers in namespace std that throw or report a failed assertion. */
	return !uwc_starts_with(name, "_ZSt") ||
	       !(strstr(name, "__throw_") || strstr(name, "assert_fail") ||
		 strstr(name, "rethrow_"));
}

static uint64_t own_export(struct uwc_code *code, unwcore_module *module, const char *name)
{
	struct uwc_symbol symbol;

	if (!name[0] || !uwc_module_exports(code->account, module, name, &symbol, 1) ||
	    symbol.ifunc)
		return 0;
	return symbol.start | symbol.mode;
}

const struct uwc_binding *uwc_code_binding(struct uwc_code *code, unwcore_module *module,
					   uint64_t slot)
{
	const struct uwc_binding *known =
		uwc_memo_find(&code->memo, uwc_question_key(UWC_ASK_BINDING, module, slot));
	struct uwc_binding *binding =
		known ? NULL
		      : uwc_memo_add(&code->memo, uwc_question_key(UWC_ASK_BINDING, module, slot),
				     sizeof(*binding));
	struct uwc_got_slot found;

	if (!binding)
		return known;
	binding->bound =
		uwc_module_got_slot(code->account, module, slot, &found, &code->memo.arena) &&
		found.kind != UWC_GOT_ADDRESS;
	binding->name =
		binding->bound && found.kind == UWC_GOT_IMPORT && found.name ? found.name : "";
	binding->ifunc = binding->bound && found.kind == UWC_GOT_IFUNC;
	binding->returns = import_returns(binding->name);
	binding->target = binding->ifunc ? found.target | found.mode
					 : own_export(code, module, binding->name);
	return binding;
}

static void narrow_by_symbol(const struct uwc_symbol *symbol, uint64_t vaddr,
			     struct uwc_bounds *bounds)
{
	uint64_t end = symbol->start + symbol->size;

	if (vaddr - symbol->start < symbol->size) {
		bounds->range = (struct uwc_range){ symbol->start, end };
		bounds->exact = true;
	} else {
		bounds->range.start = UWC_MAX(bounds->range.start, end);
	}
	if (symbol->start == bounds->range.start)
		bounds->first = symbol->start | symbol->mode;
}

struct uwc_bounds uwc_code_bounds(struct uwc_code *code, const struct uwc_pc *pc)
{
	const struct uwc_index_format *index = pc->arch->index_format;
	struct uwc_bounds bounds = { .range = { 0, UINT64_MAX } };
	uint64_t vaddr = uwc_pc_lookup_vaddr(pc);
	struct uwc_symbol symbol;

	if (uwc_module_table_entry(code->account, pc->module, vaddr, &bounds.range)) {
		bounds.exact = !index || !index->merges_functions;
		bounds.first = bounds.exact ? bounds.range.start : 0;
	}
	if (!bounds.exact && uwc_module_symbol(code->account, pc->module, vaddr, &symbol))
		narrow_by_symbol(&symbol, vaddr, &bounds);
	if (bounds.exact)
		return bounds;

	struct uwc_segment segment = uwc_module_segment(code->account, pc->module, vaddr);

	if (segment.file_size) {
		bounds.range.start = UWC_MAX(bounds.range.start, segment.vaddr);
		bounds.range.end = UWC_MIN(bounds.range.end, segment.vaddr + segment.file_size);
	}
	return bounds;
}

/* Whether the bytes from `vaddr` on are alike, as far as an instruction could reach. */
static bool is_uniform(struct uwc_code *code, unwcore_module *module, uint64_t vaddr, uint64_t end)
{
	uint8_t bytes[UWC_MAX_INSN_BYTES];
	size_t size =
		uwc_code_read(code, module, vaddr, bytes, UWC_MIN(end - vaddr, sizeof(bytes)));

	return size >= MIN_BLANK_BYTES && memcmp(bytes, bytes + 1, size - 1) == 0;
}

bool uwc_code_is_blank(struct uwc_code *code, const struct uwc_pc *pc)
{
	uint64_t near = pc->vaddr - (pc->is_return ? MIN_BLANK_BYTES : 0);
	struct uwc_range function;

	return is_uniform(code, pc->module, near, near + MIN_BLANK_BYTES) &&
	       uwc_module_table_entry(code->account, pc->module, uwc_pc_lookup_vaddr(pc),
				      &function) &&
	       is_uniform(code, pc->module, function.start, function.end);
}

size_t uwc_code_stubs(struct uwc_code *code, unwcore_module *module,
		      const struct uwc_plt_stub **stubs)
{
	struct stub_list {
		const struct uwc_plt_stub *items;
		size_t count;
	} * fresh;
	const struct stub_list *list =
		uwc_memo_find(&code->memo, uwc_question_key(UWC_ASK_STUBS, module, 0));

	if (!list &&
	    (list = fresh = uwc_memo_add(&code->memo, uwc_question_key(UWC_ASK_STUBS, module, 0),
					 sizeof(*list))))
		fresh->count = uwc_module_plt_stubs(&code->memo.arena, module, &fresh->items);
	*stubs = list ? list->items : NULL;
	return list ? list->count : 0;
}

/* The PLT is in the first instruction set, apart from a switch to it before some stubs. */
static bool is_in_plt(struct uwc_code *code, const struct uwc_pc *pc)
{
	const struct uwc_plt_stub *stubs;
	struct uwc_plt_stub stub;
	uint8_t bytes[UWC_MAX_INSN_BYTES];
	struct uwc_insn insn;

	if (!uwc_code_stubs(code, pc->module, &stubs) ||
	    (!uwc_module_plt_stub(code->account, pc->module, pc->vaddr, &stub) &&
	     stubs[0].start - pc->vaddr > MAX_PLT_HEADER_BYTES))
		return false;
	return !pc->arch->decode(uwc_code_around(code, pc, bytes, 0, sizeof(bytes)),
				 pc->arch->mode_mask, &insn) ||
	       insn.flow != UWC_FLOW_JUMP || insn.length == pc->arch->base_mode_align ||
	       (insn.flags & UWC_INSN_INDIRECT) || insn.target_state;
}

static bool mode_by_symbols(struct uwc_code *code, const struct uwc_pc *pc, uint16_t *mode)
{
	struct uwc_symbol symbol;
	struct uwc_mapping_symbol mapping = { 0 };

	if (uwc_module_mapping_symbol(code->account, pc->module, pc->vaddr, &mapping) &&
	    !mapping.is_data)
		*mode = mapping.mode;
	else if (uwc_module_symbol(code->account, pc->module, pc->vaddr, &symbol) &&
		 pc->vaddr - symbol.start < symbol.size)
		*mode = symbol.mode;
	else
		return is_in_plt(code, pc);
	return true;
}

bool uwc_code_certain_mode(struct uwc_code *code, const struct uwc_pc *pc, uint16_t *mode)
{
	const struct uwc_arch *arch = pc->arch;

	*mode = pc->state_known ? pc->state : 0;
	if (pc->state_known || !arch->mode_mask || !pc->module)
		return true;
	/* Only the compact instruction set has a smaller alignment. */
	if (pc->vaddr % arch->base_mode_align) {
		*mode = arch->mode_mask;
		return true;
	}
	return mode_by_symbols(code, pc, mode) || !arch->guess_mode;
}

uint16_t uwc_code_mode(struct uwc_code *code, const struct uwc_pc *pc)
{
	uint8_t bytes[2 * MODE_EVIDENCE_BYTES];
	uint16_t mode;

	if (uwc_code_certain_mode(code, pc, &mode))
		return mode;
	return pc->arch->guess_mode(
		uwc_code_around(code, pc, bytes, MODE_EVIDENCE_BYTES, MODE_EVIDENCE_BYTES),
		pc->vaddr);
}

static bool find_stub(struct uwc_code *code, const struct uwc_pc *pc, struct uwc_plt_stub *stub)
{
	uint64_t vaddr = uwc_pc_lookup_vaddr(pc);

	return uwc_range_has(uwc_code_layout(code, pc->module)->plt, vaddr) &&
	       uwc_module_plt_stub(code->account, pc->module, vaddr, stub);
}

bool uwc_code_stub(struct uwc_code *code, const struct uwc_pc *pc, struct uwc_range *range)
{
	struct uwc_plt_stub stub;

	if (!find_stub(code, pc, &stub))
		return false;
	*range = (struct uwc_range){ stub.start, stub.end };
	return true;
}

uint64_t uwc_code_stub_slot(struct uwc_code *code, const struct uwc_pc *pc)
{
	struct uwc_plt_stub stub;

	return find_stub(code, pc, &stub) ? stub.slot : 0;
}

uint64_t uwc_code_lazy_entry(struct uwc_code *code, const struct uwc_pc *pc)
{
	const struct uwc_plt_stub *stubs;
	size_t count = uwc_code_stubs(code, pc->module, &stubs);
	uint64_t entry = 0;

	for (size_t i = 0; i < count; i++) {
		struct uwc_got_slot slot;

		if (uwc_module_got_slot(code->account, pc->module, stubs[i].slot, &slot, NULL) &&
		    slot.for_plt && slot.kind == UWC_GOT_IMPORT) {
			uwc_code_number(code, pc->module, stubs[i].slot, pc->arch->word_size,
					&entry);
			break;
		}
	}
	return entry;
}
