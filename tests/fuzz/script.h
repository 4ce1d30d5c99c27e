/*
 * Inputs that are RPC calls. Handles carry a MAC and ids are unpredictable, so random bytes would
 * never get past the door; an input is instead a script of words, with spaces between them. Any
 * text is a script: a word that means nothing is passed over.
 *
 * These end the message before, which is then sent, and begin another:
 *
 *   nfs3.read   a call of this program and procedure, with its RPC header
 *   raw         a message without a header
 *
 * These add to the message:
 *
 *   7  0x10     a 32-bit number         7L      a 64-bit one
 *   "a%2fb      a string                *300    a string of this length
 *   =a%00       bytes as they are       [ ... ] opaque data, with its length
 *   @rw/file    the handle of this path under /srv, as it first was in this script
 *   $s          a register, a to z      +s      a counter's next value, from 1
 *   ^           the latest callback's xid
 *   #           the number of operations that follow
 *   .putfh      an NFSv4 operation
 *
 * These send the message, and then:
 *
 *   >s:2:4      keep 4 words of the results from word 2 on, or without ":4" the opaque data there;
 *               a COMPOUND's results start after its SEQUENCE
 *   !17         say that the status is 17, where a seed's is otherwise 0; "!" alone allows any
 *   again       send it again
 *   hangup      close every connection
 *   uid=N  auth=N  conn=N  room=N  sink=N
 *               set the caller, flavor, connection, reply limit or room for a placed result
 *
 * script.c has abbreviations, such as "login2"; a target may have words of its own.
 */
#pragma once

#include "tests/fuzz/link.h"

enum {
	SCRIPT_MAX_DEPTH = 4,
	SCRIPT_MAX_HANDLES = 16,
	SCRIPT_MAX_KEPT = 132,
	SCRIPT_NAMES = 26,
};

struct script_value {
	size_t len;
	uint8_t bytes[SCRIPT_MAX_KEPT];
};

struct script;

typedef bool script_dialect(struct script *script, struct slice word);

struct script {
	script_dialect *dialect;
	void (*carry)(struct script *script); /* delivers calls; script_exchange() at first */
	uint32_t uid, flavor;
	struct link_exchange exchange;
	unsigned int sent;

	/* The message. */
	struct buffer out;
	void (*deliver)(struct script *script); /* NULL between messages */
	uint32_t program;			/* 0 without a header */
	size_t cred_at, args_at, count_at, opened_at[SCRIPT_MAX_DEPTH];
	unsigned int depth;

	/* Its reply. */
	struct slice results;
	bool unjudged;

	struct script_value registers[SCRIPT_NAMES];
	uint32_t counters[SCRIPT_NAMES];
	struct {
		struct slice path;
		struct script_value handle;
	} handles[SCRIPT_MAX_HANDLES];
};

/*
 * Runs @input to its end. A target's own words go to @dialect, which may be NULL: it sees each
 * that starts with a letter, and returns whether it has taken it.
 */
void script_run(struct slice input, script_dialect *dialect);

/* For dialects. */

/* Delivers the message if there is one, and begins another unless @deliver is NULL. */
void script_begin(struct script *script, void (*deliver)(struct script *script));

/* Sends script->out over the link, and sets the results. */
void script_exchange(struct script *script);

/* Sets the results from a whole RPC reply, and returns its verifier. */
struct slice script_take_reply(struct script *script, struct slice reply);

bool script_is(struct slice word, const char *name);

/* Takes what comes before the next @separator off @rest. */
struct slice script_split(struct slice *rest, char separator);

/* Whether @word is "@name=N". If so, the message is delivered before @value changes. */
bool script_setting(struct script *script, struct slice word, const char *name, uint32_t *value);

void script_put_u32(struct buffer *out, uint32_t value);
void script_put_opaque(struct buffer *out, struct slice bytes);

static inline struct slice script_message(const struct script *script)
{
	return slice_make(script->out.data, script->out.len);
}
