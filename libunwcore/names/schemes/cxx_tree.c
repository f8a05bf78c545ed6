/* SPDX-License-Identifier: MIT */
/* Walks libiberty's tree of a C++ name, in which back references share nodes. */
#include "names/schemes/schemes.h"

#ifdef HAVE_LIBIBERTY

#include "names/schemes/libiberty.h"

/* Compilers nest templates at most 1,024 deep, and each takes two or three nodes. */
#define MAX_DEPTH 3072

/* The function templates around a node, innermost first. Their arguments are what T_ means. */
struct template_scope {
	const struct demangle_component *arguments;
	const struct template_scope *outer;
};

struct step_count {
	size_t steps;
	size_t most;
};

static struct demangle_component *left_of(const struct demangle_component *node)
{
	return node->u.s_binary.left;
}

static struct demangle_component *right_of(const struct demangle_component *node)
{
	return node->u.s_binary.right;
}

static bool qualifies_this(const struct demangle_component *node)
{
	return node->type >= DEMANGLE_COMPONENT_RESTRICT_THIS &&
	       node->type <= DEMANGLE_COMPONENT_RVALUE_REFERENCE_THIS;
}

/* The template arguments of the function with this name, or NULL. */
static const struct demangle_component *arguments_of(const struct demangle_component *name)
{
	while (name && (qualifies_this(name) || name->type == DEMANGLE_COMPONENT_LOCAL_NAME))
		name = qualifies_this(name) ? left_of(name) : right_of(name);
	return name && name->type == DEMANGLE_COMPONENT_TEMPLATE ? right_of(name) : NULL;
}

static const struct demangle_component *
argument_at(struct step_count *count, const struct demangle_component *list, long index)
{
	for (; list && list->type == DEMANGLE_COMPONENT_TEMPLATE_ARGLIST; list = right_of(list)) {
		if (!index--)
			return left_of(list);
		count->steps++;
	}
	return NULL;
}

static void count_node(struct step_count *count, const struct demangle_component *node,
		       const struct template_scope *scope, unsigned depth)
{
	if (node && ++depth > MAX_DEPTH)
		count->steps += count->most;
	if (!node || ++count->steps > count->most)
		return;
	switch (node->type) {
	case DEMANGLE_COMPONENT_NAME:
	case DEMANGLE_COMPONENT_OPERATOR:
	case DEMANGLE_COMPONENT_BUILTIN_TYPE:
	case DEMANGLE_COMPONENT_EXTENDED_BUILTIN_TYPE:
	case DEMANGLE_COMPONENT_SUB_STD:
	case DEMANGLE_COMPONENT_CHARACTER:
	case DEMANGLE_COMPONENT_NUMBER:
	case DEMANGLE_COMPONENT_FUNCTION_PARAM:
	case DEMANGLE_COMPONENT_UNNAMED_TYPE:
	case DEMANGLE_COMPONENT_FIXED_TYPE:
	case DEMANGLE_COMPONENT_EXTENDED_OPERATOR:
	case DEMANGLE_COMPONENT_CTOR:
	case DEMANGLE_COMPONENT_DTOR:
		return;
	case DEMANGLE_COMPONENT_LAMBDA:
	case DEMANGLE_COMPONENT_DEFAULT_ARG:
		count_node(count, node->u.s_unary_num.sub, scope, depth);
		return;
	case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
		if (scope)
			count_node(count,
				   argument_at(count, scope->arguments, node->u.s_number.number),
				   scope->outer, depth);
		return;
	case DEMANGLE_COMPONENT_ARGLIST:
	case DEMANGLE_COMPONENT_TEMPLATE_ARGLIST:
		for (; node && ++count->steps <= count->most; node = right_of(node))
			count_node(count, left_of(node), scope, depth);
		return;
	case DEMANGLE_COMPONENT_TYPED_NAME: {
		struct template_scope inner = { arguments_of(left_of(node)), scope };

		count_node(count, left_of(node), scope, depth);
		count_node(count, right_of(node), inner.arguments ? &inner : scope, depth);
		return;
	}
	default:
		count_node(count, left_of(node), scope, depth);
		count_node(count, right_of(node), scope, depth);
	}
}

size_t uwc_cxx_count_steps(const struct demangle_component *name, size_t most)
{
	struct step_count count = { .most = most };

	count_node(&count, name, NULL, 0);
	return count.steps;
}

/* Also drops the parameters of a function around a local name, which may refer to its arguments. */
static struct demangle_component *shortened(struct demangle_component *node,
					    struct demangle_component *instead, unsigned *steps)
{
	if (!node || ++*steps > MAX_DEPTH)
		return node;
	if (node->type == DEMANGLE_COMPONENT_TYPED_NAME || qualifies_this(node))
		return shortened(left_of(node), instead, steps);
	switch (node->type) {
	case DEMANGLE_COMPONENT_TEMPLATE:
		node->u.s_binary.right = instead;
		node->u.s_binary.left = shortened(left_of(node), instead, steps);
		break;
	case DEMANGLE_COMPONENT_QUAL_NAME:
	case DEMANGLE_COMPONENT_LOCAL_NAME:
	case DEMANGLE_COMPONENT_TAGGED_NAME:
	case DEMANGLE_COMPONENT_THUNK:
	case DEMANGLE_COMPONENT_VIRTUAL_THUNK:
	case DEMANGLE_COMPONENT_COVARIANT_THUNK:
		node->u.s_binary.left = shortened(left_of(node), instead, steps);
		node->u.s_binary.right = shortened(right_of(node), instead, steps);
		break;
	case DEMANGLE_COMPONENT_LAMBDA:
		node->u.s_unary_num.sub = instead;
		break;
	default:
		break;
	}
	return node;
}

void uwc_cxx_replace_arguments(struct demangle_component *name, struct demangle_component *instead)
{
	shortened(name, instead, &(unsigned){ 0 });
}

#endif
