/*
 * The test client's RPC-over-RDMA (RFC 8166) at the level of headers and chunks.
 *
 * call_send() shapes a call as the client's profile would. To shape one by hand, encode it, call
 * verbs_shape() and then the verbs_add_*() and verbs_cut() functions, change any field of
 * call->verbs->sent, and call_send(). A shape serves one transmission: sending the call again
 * first deregisters its chunks, as a client that has timed out does.
 */
#pragma once

#include "tests/client/client.h"

enum {
	VERBS_MAX_CHUNKS = 4,
	VERBS_MAX_SEGMENTS = 128,
	VERBS_MAX_SEND = 8192,
	VERBS_UNTOUCHED = 0xee, /* fills Write and Reply chunks beforehand */
};

enum verbs_type {
	VERBS_MSG,
	VERBS_NOMSG,
	VERBS_MSGP,
	VERBS_DONE,
	VERBS_ERROR,
};

enum verbs_error {
	VERBS_ERR_VERS = 1,
	VERBS_ERR_CHUNK = 2,
};

struct verbs_segment {
	uint32_t handle, length;
	uint64_t offset;
};

struct verbs_chunk {
	uint32_t position; /* of a Read chunk */
	uint32_t nsegments;
	struct verbs_segment segments[VERBS_MAX_SEGMENTS];

	/* Of a chunk that we offer. The segments adjoin, but each has its own registration. */
	uint8_t *memory;
	size_t size;
	struct ibv_mr *regions[VERBS_MAX_SEGMENTS];
};

struct verbs_header {
	uint32_t xid, version, credits, type;
	uint32_t nreads, nwrites;
	bool has_reply;
	struct verbs_chunk reads[VERBS_MAX_CHUNKS], writes[VERBS_MAX_CHUNKS], reply;
	uint32_t error, lowest_version, highest_version; /* of VERBS_ERROR */
};

struct verbs_call {
	struct verbs_header sent;
	struct buffer inline_part; /* what follows the header */
	size_t cut_at;		   /* if set, the Send ends there */

	struct verbs_header returned; /* once answered */
	size_t reply_size;	      /* of the server's Send */

	/* Private. */
	enum {
		VERBS_SHAPED,
		VERBS_WAITING, /* for a credit */
		VERBS_POSTED,
		VERBS_SPENT,
	} state;
	uint32_t writes_taken;
	TAILQ_ENTRY(verbs_call) link, waiting_link;
	struct call *call;
};

/* What the connection has agreed on. */
struct verbs_link {
	struct ibv_pd *pd;
	uint8_t private_data[8]; /* the server's, or zeros */
	size_t send_max, receive_max;
	unsigned int read_depth; /* the Reads that the server promises not to exceed */
	uint32_t credits;	 /* the latest grant; 0 before the first reply */
	uint32_t invalidated;	 /* the handle that the latest Send invalidated, or 0 */
	bool vanish; /* set it, and closing destroys the queue pair without a word first */

	/* Private. */
	TAILQ_HEAD(, verbs_call) calls, waiting;
	uint32_t in_flight;
};

/* Segment lengths, as arguments: verbs_add_write(call, SEGMENTS(1001, 8192)). */
#define SEGMENTS(...) (uint32_t[]){ __VA_ARGS__ }, ARRAY_SIZE(((uint32_t[]){ __VA_ARGS__ }))

struct verbs_link *verbs_link(const struct client *client);

/* Returns when the server's adapter has taken every Send so far. */
void verbs_await_sends(struct client *client);

/* Calls NULL of @program until the grant stops growing, and returns it. 0 on other transports. */
uint32_t verbs_earn_credits(struct client *client, uint32_t program, uint32_t version);

/* Starts a shape: VERBS_MSG, no chunks, and the whole message inline. Returns call->verbs. */
struct verbs_call *verbs_shape(struct call *call);

/* Offers a copy of the message's bytes from offset @from on. They stay inline until cut. */
struct verbs_chunk *verbs_add_read(struct call *call, uint32_t position, size_t from,
				   const uint32_t *lengths, size_t count);
struct verbs_chunk *verbs_add_write(struct call *call, const uint32_t *lengths, size_t count);
struct verbs_chunk *verbs_add_reply(struct call *call, const uint32_t *lengths, size_t count);

/* Removes bytes from the inline part. Of several runs, cut the last first. */
void verbs_cut(struct call *call, size_t from, size_t len);

/* The sum of a chunk's segment lengths. */
size_t verbs_chunk_length(const struct verbs_chunk *chunk);

/* Returns the bytes of the Send for a shaped call; a test may spoil them for client_send_raw(). */
size_t verbs_encode(const struct verbs_call *shape, uint8_t send[VERBS_MAX_SEND]);

/* For the transport itself. */
void verbs_shape_by_profile(struct call *call);
void verbs_forget(struct call *call);
void verbs_deliver(struct client *client, struct slice received);
const uint8_t *verbs_placed(struct call *call, size_t len);
