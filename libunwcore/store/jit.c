/* SPDX-License-Identifier: MIT */
/* Each question about a JIT module, put to the files of the process that compiled the code. */
#include "store/jit.h"

#include "store/jit_module.h"

/* The module that has the process's own files. */
static struct uwc_jit_module *own_of(const unwcore_module *module)
{
	unwcore_module *own = uwc_jit_module(module)->fork.own;

	return uwc_jit_module(own ? own : module);
}

const struct unwcore_module_id *uwc_module_jit_own_id(const unwcore_module *module)
{
	return &own_of(module)->module.identity.id;
}

void uwc_module_jit_note_sample(unwcore_module *module, uint64_t time)
{
	atomic_store(&own_of(module)->latest_sample_time, time);
}

void uwc_module_jit_set_other_clock(unwcore_module *module, bool has_other_clock)
{
	own_of(module)->has_other_clock = has_other_clock;
}

bool uwc_module_jit_has_other_clock(const unwcore_module *module)
{
	return own_of(module)->has_other_clock;
}

static struct uwc_binary *lock_files(unwcore_module *module)
{
	struct uwc_jit_module *own = own_of(module);
	struct uwc_binary *binary = uwc_module_lock(&own->module);

	if (binary)
		uwc_jit_follow(binary, own->module.live_pid, own->latest_sample_time);
	return binary;
}

static bool unlock(struct uwc_account *account, struct uwc_binary *binary)
{
	return uwc_allocated(account, uwc_module_unlock(binary));
}

struct question {
	struct uwc_account *account;
	uint64_t addr;
	struct uwc_arena *strings;
	/* Whose own files are asked, and about which time. */
	unwcore_module *module;
	uint64_t time;
};

static bool ask_own_files(const struct question *question, struct uwc_jit_function *function)
{
	struct uwc_binary *binary = lock_files(question->module);
	bool found = binary && uwc_jit_function(binary, question->addr, question->time, function);

	if (found && question->strings)
		found = uwc_own_string(question->strings, &function->name) &&
			uwc_own_string(question->strings, &function->file);
	else if (found)
		function->name = function->file = NULL;
	if (!unlock(question->account, binary) || (!found && function->name))
		*function = (struct uwc_jit_function){ 0 };
	return function->key;
}

/* What the parent compiled after the fork is not in the child, whose code there is another. */
static bool is_inherited(const unwcore_module *module, const struct uwc_jit_function *function)
{
	uint64_t fork_time = uwc_jit_module(module)->fork.time;

	return !fork_time || function->load_time <= fork_time || own_of(module)->has_other_clock;
}

/*
 * Asks the process's own files and then its ancestors', and leaves in `question` whose had the
 * answer. The reader limits the number of ancestors, which bounds the recursion.
 */
static bool find_function(struct question *question, struct uwc_jit_function *function)
{
	const struct uwc_jit_fork *fork = &uwc_jit_module(question->module)->fork;

	*function = (struct uwc_jit_function){ 0 };

	bool found = ask_own_files(question, function);

	if (!fork->parent)
		return found;
	if (found && (!question->time || function->load_time <= question->time)) {
		function->first_time = UWC_MAX(function->first_time, function->load_time);
		return true;
	}
	if (found)
		function->last_time = UWC_MIN(function->last_time, function->load_time - 1);

	struct question of_parent = { question->account, question->addr, question->strings,
				      fork->parent, fork->time };
	struct uwc_jit_function inherited;

	if (!find_function(&of_parent, &inherited) || !is_inherited(question->module, &inherited)) {
		function->has_files |= inherited.has_files;
		return found;
	}
	/* With a time of 0, the process's own code would be meant. */
	inherited.first_time = found;
	inherited.last_time = function->last_time;
	*function = inherited;
	*question = of_parent;
	return true;
}

bool uwc_module_jit_function(struct uwc_account *account, unwcore_module *module, uint64_t addr,
			     uint64_t time, struct uwc_jit_function *function,
			     struct uwc_arena *strings)
{
	return find_function(&(struct question){ account, addr, strings, module, time }, function);
}

bool uwc_module_jit_row(struct uwc_account *account, unwcore_module *module,
			const struct uwc_arch *arch, uint64_t addr, uint64_t time,
			struct uwc_row *row, bool *timeless)
{
	struct question question = { account, addr, NULL, module, time };
	struct uwc_jit_function function;
	bool may_be_inherited = uwc_jit_module(module)->fork.parent;
	bool has_code = !may_be_inherited || find_function(&question, &function);
	bool found = false;

	if (has_code) {
		struct uwc_binary *binary = lock_files(question.module);

		found = binary && uwc_jit_rule(binary, arch, addr, question.time, row, timeless);
		found = unlock(account, binary) && found;
	} else {
		row->function = (struct uwc_range){ 0 };
	}
	if (may_be_inherited)
		*timeless = function.first_time == 0 && function.last_time == UINT64_MAX;
	return found;
}

bool uwc_module_jit_has_code(struct uwc_account *account, unwcore_module *module,
			     struct uwc_range range)
{
	struct uwc_binary *binary = lock_files(module);
	bool found = binary && uwc_jit_has_code(binary, range);

	return unlock(account, binary) && found;
}

bool uwc_module_jit_has_load(struct uwc_account *account, unwcore_module *module, uint64_t after,
			     uint64_t time)
{
	struct uwc_binary *binary = lock_files(module);
	bool found = binary && uwc_jit_has_load(binary, after, time);

	return unlock(account, binary) && found;
}

bool uwc_module_jit_dump_is_behind(struct uwc_account *account, unwcore_module *module,
				   uint64_t time, uint64_t *size)
{
	struct uwc_binary *binary = lock_files(module);
	bool is_behind = binary && uwc_jit_dump_is_behind(binary, time, size);

	return unlock(account, binary) && is_behind;
}

struct uwc_jit_status uwc_module_jit_status(struct uwc_account *account, unwcore_module *module)
{
	struct uwc_binary *binary = lock_files(module);
	struct uwc_jit_status status = { 0 };

	if (binary)
		uwc_jit_get_status(binary, &status);
	unlock(account, binary);
	return status;
}
