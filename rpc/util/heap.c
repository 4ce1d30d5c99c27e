/* A pairing heap whose nodes lie in the objects that it orders. */
#include "rpc/util/heap.h"

/* Joins two trees, either of which may be NULL. The result's own sibling links are left unset. */
static struct heap_node *meld(struct heap_node *a, struct heap_node *b, heap_order_fn *before)
{
	struct heap_node *root, *child;

	if (!a || !b)
		return a ?: b;
	root = before(b, a) ? b : a;
	child = root == a ? b : a;
	child->previous = root;
	child->next = root->child;
	if (child->next)
		child->next->previous = child;
	root->child = child;
	return root;
}

/* Melds a list of siblings in pairs from the left, and then the pairs from the right. */
static struct heap_node *meld_siblings(struct heap_node *node, heap_order_fn *before)
{
	struct heap_node *pairs = NULL, *root = NULL;

	while (node) {
		struct heap_node *second = node->next, *rest = second ? second->next : NULL;
		struct heap_node *pair = meld(node, second, before);

		pair->next = pairs;
		pairs = pair;
		node = rest;
	}
	while ((node = pairs)) {
		pairs = node->next;
		root = meld(root, node, before);
	}
	return root;
}

void heap_insert(struct heap *heap, struct heap_node *node, heap_order_fn *before)
{
	node->child = NULL;
	heap->first = meld(heap->first, node, before);
}

void heap_remove(struct heap *heap, struct heap_node *node, heap_order_fn *before)
{
	struct heap_node *children = meld_siblings(node->child, before);

	if (node == heap->first) {
		heap->first = children;
		return;
	}
	if (node->previous->child == node)
		node->previous->child = node->next;
	else
		node->previous->next = node->next;
	if (node->next)
		node->next->previous = node->previous;
	heap->first = meld(heap->first, children, before);
}
