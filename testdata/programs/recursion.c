// SPDX-License-Identifier: MIT
// recursion direct|mutual|tree|fibonacci ROUNDS: deep recursion of one kind. Starts at getppid.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define DEPTH 100
#define TREE_NODES 4096

struct node {
	struct node *left, *right;
	unsigned key;
};

/* Reading it after a call keeps the compiler from turning the recursion into a loop. */
static volatile unsigned salt = 3;

static NOINLINE unsigned descend(unsigned depth, unsigned hash)
{
	if (!depth)
		return hash;
	hash = descend(depth - 1, hash * 31 + depth);
	return (hash ^ hash >> 7) + salt * depth;
}

static NOINLINE unsigned odd(unsigned depth, unsigned hash);

static NOINLINE unsigned even(unsigned depth, unsigned hash)
{
	if (!depth)
		return hash;
	hash = odd(depth - 1, hash * 33 + depth);
	return hash % (salt + depth) + hash;
}

static NOINLINE unsigned odd(unsigned depth, unsigned hash)
{
	unsigned inner = depth ? even(depth - 1, hash ^ depth << 3) : 1;

	return inner + hash * salt + depth;
}

static NOINLINE struct node *insert(struct node *tree, struct node *node)
{
	if (!tree)
		return node;
	if (node->key < tree->key)
		tree->left = insert(tree->left, node);
	else
		tree->right = insert(tree->right, node);
	return tree;
}

static NOINLINE unsigned height(const struct node *tree)
{
	if (!tree)
		return 0;

	unsigned left = height(tree->left), right = height(tree->right);

	return 1 + (left > right ? left : right);
}

static unsigned build_tree(unsigned key)
{
	static struct node nodes[TREE_NODES];
	struct node *tree = NULL;

	for (size_t i = 0; i < TREE_NODES; i++) {
		key = key * 1664525 + 1013904223;
		nodes[i] = (struct node){ .key = key };
		tree = insert(tree, &nodes[i]);
	}
	return height(tree) + height(tree->left) + height(tree->right);
}

static NOINLINE unsigned long fibonacci(unsigned long n)
{
	return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	getppid();
	for (long round = strtol(argv[2], NULL, 10); round > 0; round--) {
		if (!strcmp(argv[1], "direct"))
			salt = descend(DEPTH, round) | 1;
		else if (!strcmp(argv[1], "mutual"))
			salt = even(DEPTH, round) % 64 + 1;
		else if (!strcmp(argv[1], "tree"))
			salt = build_tree(round);
		else
			salt = fibonacci(36 + (salt == 0));
	}
	return 0;
}
