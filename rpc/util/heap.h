/*
 * A pairing heap whose nodes are embedded in their objects, so that no operation can fail. The
 * caller does the locking. A zeroed heap is empty.
 */
#pragma once

#include "rpc/util/base.h"

struct heap_node {
	struct heap_node *child, *next;
	struct heap_node *previous; /* the sibling before this node, or else its parent */
};

struct heap {
	struct heap_node *first;
};

/* Whether @a comes before @b. A node's order may not change while it is in a heap. */
typedef bool heap_order_fn(const struct heap_node *a, const struct heap_node *b);

void heap_insert(struct heap *heap, struct heap_node *node, heap_order_fn *before);
void heap_remove(struct heap *heap, struct heap_node *node, heap_order_fn *before);
