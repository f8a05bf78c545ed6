/* SPDX-License-Identifier: MIT */
/* The module decides a frame's role. Names matter only where one module has code of two roles. */
#include "cli/frames/interpreters.h"

#include "cli/advice/runtimes.h"
#include "replay/profile/functions.h"

/* These stand for an interpreted function without a name, so their time is not their caller's. */
static const char *const unnamed_functions[] = { "Interpreter",
						 "Builtin*[_:]InterpreterEntryTrampoline", NULL };
/* Generated code that is not the program's: V8's, and then the JVM's. */
static const char *const stubs[] = { "Builtin:*", "BytecodeHandler:*", "Stub:*",    "StubRoutines*",
				     "call_stub", "?table stub",       "I2C/C2I *", NULL };
/* Any program can have CPython or V8 linked in, so these hold in every module. */
static const char *const dispatchers[] = {
	"_PyEval_EvalFrame*",		"_PyEval_Vector", "Builtins_*", "v8::*HandleApiCall*",
	"v8::*CallbackArguments::Call", "lj_BC_*",	  NULL
};
static const char *const cpython_calls[] = {
	"*[Vv]ectorcall*", "*PyObject_*Call*",	      "_Py*_Call*",
	"cfunction_call",  "py_trampoline_evaluator", NULL
};

enum frame_role role_of_frame(const struct uwc_module_info *module, const char *symbol)
{
	if (matches_any(symbol, unnamed_functions))
		return ROLE_RUNTIME;
	if (uwc_is_jit_code(module))
		return matches_any(symbol, stubs) ? ROLE_DISPATCH : ROLE_INTERPRETED;

	enum runtime runtime = runtime_of_name(module->base_name);

	if (matches_any(symbol, dispatchers) ||
	    (runtime == RUNTIME_CPYTHON && matches_any(symbol, cpython_calls)))
		return ROLE_DISPATCH;
	return runtime == RUNTIME_NONE ? ROLE_NATIVE : ROLE_RUNTIME;
}
