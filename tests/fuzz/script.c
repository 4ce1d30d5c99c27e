#include "tests/fuzz/script.h"

#include <ctype.h>
#include <stdlib.h>

#include "nfs/nfs.h"
#include "rpc/proto/dispatch.h"
#include "rpc/proto/wire.h"

enum {
	MAX_MESSAGES = 64,
	MAX_FILLER = 70000,
	MAX_MESSAGE = 256 * KiB,
	FIRST_OP = 3,
	OP_SEQUENCE = 53,
	SEQUENCE_RESULT_WORDS = 11,
	MOUNT3_MNT = 1,
	NFS3_LOOKUP = 3,
};

#define NO_STATUS UINT32_MAX

/* After a login, $c is the client id, $s the session, $o an open of rw/file and $l a lock on it. */
static const struct {
	const char *name, *text;
} abbreviations[] = {
	{ "v0", "nfs4.compound \" 0 #" },
	{ "v1", "nfs4.compound \" 1 #" },
	{ "v2", "nfs4.compound \" 2 #" },
	{ "s1", "v1 .sequence $s +s 0 0 1" },
	{ "s2", "v2 .sequence $s +s 0 0 0" },
	{ "client0", "v0 .setclientid 1L \"zero 0 \" \" 0 >c:2:2 >v:4:2 "
		     "v0 .setclientid_confirm $c $v" },
	{ "login0", "client0 v0 .putfh @rw .open +o 3 0 $c \"owner 0 0 \"file >o:4:4 "
		    "v0 .putfh @rw/file .open_confirm $o +o >o:4:4 "
		    "v0 .putfh @rw/file .lock 2 0 0L 10L 1 +o $o +l $c \"locker >l:4:4" },
	{ "session", "v1 .exchange_id 1L \"one 0 0 0 >c:2:2 v1 .create_session $c 1 2 "
		     "0 1049600 1049600 8192 64 4 0 0 4096 4096 0 2 1 0 0x40000000 1 0 >s:2:4" },
	{ "login2", "session s2 .reclaim_complete 0 "
		    "s2 .putfh @rw .open 0 3 0 $c \"owner 0 0 \"file >o:4:4 "
		    "s2 .putfh @rw/file .lock 2 0 0L 10L 1 0 $o 0 $c \"locker >l:4:4" },
};

static uint32_t last_xid;

static struct slice skip(struct slice word, size_t count)
{
	count = MIN(count, word.len);
	return slice_make(word.data + count, word.len - count);
}

struct slice script_split(struct slice *rest, char separator)
{
	const uint8_t *end = rest->len ? memchr(rest->data, separator, rest->len) : NULL;
	struct slice part = slice_make(rest->data, end ? (size_t)(end - rest->data) : rest->len);

	*rest = skip(*rest, part.len + 1);
	return part;
}

static uint64_t number(struct slice word)
{
	char digits[24] = "";

	memcpy(digits, word.data, MIN(word.len, sizeof(digits) - 1));
	return strtoull(digits, NULL, 0);
}

bool script_is(struct slice word, const char *name)
{
	return word.len && word.data[0] == (uint8_t)name[0] &&
	       slice_equal(word, slice_from_string(name));
}

bool script_setting(struct script *script, struct slice word, const char *name, uint32_t *value)
{
	if (!script_is(script_split(&word, '='), name))
		return false;
	script_begin(script, NULL);
	*value = (uint32_t)number(word);
	return true;
}

void script_put_u32(struct buffer *out, uint32_t value)
{
	store_be32(buffer_reserve(out, XDR_UNIT), value);
	out->len += XDR_UNIT;
}

/* Ends the opaque data that starts at offset @at. */
static void close_opaque(struct buffer *out, size_t at)
{
	size_t len = out->len - at;

	store_be32(out->data + at - XDR_UNIT, len);
	buffer_append(out, "\0\0\0", xdr_padded(len) - len);
}

static size_t open_opaque(struct buffer *out)
{
	script_put_u32(out, 0);
	return out->len;
}

void script_put_opaque(struct buffer *out, struct slice bytes)
{
	size_t at = open_opaque(out);

	buffer_append(out, bytes.data, bytes.len);
	close_opaque(out, at);
}

static void put_unescaped(struct buffer *out, struct slice text)
{
	for (size_t i = 0; i < text.len; i++) {
		uint8_t byte = text.data[i];

		if (byte == '%' && i + 2 < text.len) {
			byte = strtoul((char[]){ text.data[i + 1], text.data[i + 2], 0 }, NULL, 16);
			i += 2;
		}
		buffer_append(out, &byte, 1);
	}
}

static void put_header(struct script *script, uint32_t program, uint32_t version,
		       uint32_t procedure)
{
	const uint32_t head[] = { ++last_xid, RPC_MSG_CALL, RPC_PROTOCOL_VERSION,
				  program,    version,	    procedure };
	const uint32_t sys[] = { 0, 0, script->uid, script->uid, 1, script->uid + 1 };
	struct buffer *out = &script->out;
	size_t at;

	for (size_t i = 0; i < ARRAY_SIZE(head); i++)
		script_put_u32(out, head[i]);
	script->cred_at = out->len;
	script_put_u32(out, script->flavor);
	at = open_opaque(out);
	for (size_t i = 0; script->flavor == RPC_AUTH_SYS && i < ARRAY_SIZE(sys); i++)
		script_put_u32(out, sys[i]);
	close_opaque(out, at);
	script_put_u32(out, RPC_AUTH_NONE);
	script_put_u32(out, 0);
	script->args_at = out->len;
	script->program = program;
}

struct slice script_take_reply(struct script *script, struct slice reply)
{
	struct xdr_in in = xdr_in_make(skip(reply, 2 * XDR_UNIT));
	bool accepted = xdr_get_u32(&in) == RPC_MSG_ACCEPTED;
	struct slice verifier;

	xdr_get_u32(&in);
	verifier = xdr_get_opaque(&in, RPC_MAX_AUTH_BODY);
	accepted = accepted && xdr_get_u32(&in) == RPC_ACCEPT_SUCCESS && !in.bad;
	script->results = accepted ? xdr_rest(&in) : slice_make("", 0);
	script->unjudged = true;
	return verifier;
}

void script_exchange(struct script *script)
{
	script->exchange.call = script_message(script);
	link_exchange(&script->exchange);
	script_take_reply(script, script->exchange.reply);
}

static void judge(struct script *script, uint32_t wanted)
{
	struct xdr_in in = xdr_in_make(script->results);
	uint32_t status;

	if (script->program == NLM_PROGRAM)
		xdr_get_opaque(&in, UINT32_MAX); /* the cookie */
	status = xdr_get_u32(&in);
	if (in.bad)
		status = NO_STATUS;
	expect(!fuzz_strict || !script->unjudged || status == wanted,
	       "message %u got status %d in place of %d", script->sent, status, wanted);
	script->unjudged = false;
}

static void finish(struct script *script)
{
	void (*deliver)(struct script * script) = script->deliver;

	script->deliver = NULL;
	if (deliver && script->sent++ < MAX_MESSAGES)
		deliver(script);
}

void script_begin(struct script *script, void (*deliver)(struct script *script))
{
	finish(script);
	judge(script, 0);
	if (!deliver)
		return;
	script->deliver = deliver;
	script->out.len = script->count_at = script->depth = script->program = 0;
}

static void deliver_call(struct script *script)
{
	script->carry(script);
}

static bool begin_call(struct script *script, struct slice word)
{
	struct slice name = script_split(&word, '.');
	const struct rpc_program *program;

	for (unsigned int i = 0; (program = rpc_program_at(i)); i++) {
		for (uint32_t j = 0; script_is(name, program->name) && j < program->nprocs; j++) {
			if (!program->procs[j].name || !script_is(word, program->procs[j].name))
				continue;
			script_begin(script, deliver_call);
			put_header(script, program->number, program->version, j);
			return true;
		}
	}
	return false;
}

static void put_operation(struct script *script, struct slice name)
{
	struct nfs4_op_stats op;
	uint32_t index = 0;

	while (nfs4_op_stats_read(index, &op) && !script_is(name, op.name))
		index++;
	script_put_u32(&script->out, FIRST_OP + index);
	if (script->count_at) {
		uint8_t *count = script->out.data + script->count_at - XDR_UNIT;

		store_be32(count, load_be32(count) + 1);
	}
}

/* Stores @words words of @from, or for 0 the opaque data that it starts with. */
static void keep(struct script_value *value, struct slice from, size_t words)
{
	size_t len = words * XDR_UNIT;

	if (!words && from.len >= XDR_UNIT)
		len = XDR_UNIT + xdr_padded(load_be32(from.data));
	if (len && len <= MIN(from.len, sizeof(value->bytes))) {
		memcpy(value->bytes, from.data, len);
		value->len = len;
	}
}

static size_t name_index(struct slice word)
{
	return word.len ? (uint8_t)(word.data[0] - 'a') % SCRIPT_NAMES : 0;
}

static void keep_results(struct script *script, struct slice word)
{
	struct script_value *value = &script->registers[name_index(script_split(&word, ':'))];
	uint16_t offset = number(script_split(&word, ':'));
	struct xdr_in in = xdr_in_make(script->results);

	if (script->count_at) {
		xdr_get_u32(&in);
		xdr_get_opaque(&in, UINT32_MAX);
		xdr_get_u32(&in);
		if (xdr_left(&in) && load_be32(xdr_rest(&in).data) == OP_SEQUENCE)
			xdr_get_fixed(&in, SEQUENCE_RESULT_WORDS * XDR_UNIT);
	}
	if (!in.bad)
		keep(value, skip(xdr_rest(&in), offset * XDR_UNIT), (uint16_t)number(word));
}

/* By MNT for an export, and LOOKUP below it. A path that does not exist has an empty handle. */
static struct script_value look_up(struct slice path)
{
	struct script_value handle = { .len = XDR_UNIT };

	for (bool top = true; path.len; top = false) {
		struct script asker = { .flavor = RPC_AUTH_SYS };
		struct slice name = script_split(&path, '/');

		put_header(&asker, top ? MOUNT_PROGRAM : NFS_PROGRAM, 3,
			   top ? MOUNT3_MNT : NFS3_LOOKUP);
		if (top)
			name = slice_from_string(strdupa(
				text("/srv/%.*s", (int)MIN(name.len, NAME_MAX), name.data).s));
		else
			buffer_append(&asker.out, handle.bytes, handle.len);
		script_put_opaque(&asker.out, name);
		script_exchange(&asker);
		free(asker.out.data);
		if (asker.results.len < XDR_UNIT || load_be32(asker.results.data))
			return (struct script_value){ .len = XDR_UNIT };
		keep(&handle, skip(asker.results, XDR_UNIT), 0);
	}
	return handle;
}

static void put_handle(struct script *script, struct slice path)
{
	for (size_t i = 0; i < SCRIPT_MAX_HANDLES; i++) {
		typeof(*script->handles) *known = &script->handles[i];

		if (!known->handle.len)
			*known = (typeof(*known)){ path, look_up(path) };
		if (slice_equal(known->path, path)) {
			buffer_append(&script->out, known->handle.bytes, known->handle.len);
			return;
		}
	}
}

static void put_number(struct buffer *out, struct slice word)
{
	uint64_t value = number(word);

	if (word.data[word.len - 1] == 'L')
		script_put_u32(out, value >> 32);
	script_put_u32(out, (uint32_t)value);
}

static void put_string(struct buffer *out, uint8_t kind, struct slice rest)
{
	size_t at = open_opaque(out), len = MIN(number(rest), MAX_FILLER);

	if (kind == '"') {
		put_unescaped(out, rest);
	} else {
		memset(buffer_reserve(out, len), 'x', len);
		out->len += len;
	}
	close_opaque(out, at);
}

static void put_word(struct script *script, struct slice word)
{
	struct slice rest = skip(word, 1);
	const struct script_value *value = &script->registers[name_index(rest)];
	struct buffer *out = &script->out;

	switch (word.data[0]) {
	case '0' ... '9':
	case '-':
		return put_number(out, word);
	case '"':
	case '*':
		return put_string(out, word.data[0], rest);
	case '=':
		return put_unescaped(out, rest);
	case '@':
		return put_handle(script, rest);
	case '$':
		return buffer_append(out, value->bytes, value->len);
	case '+':
		return script_put_u32(out, ++script->counters[name_index(rest)]);
	case '^':
		return script_put_u32(out, link_callback_xid());
	case '.':
		return put_operation(script, rest);
	case '#':
		script->count_at = open_opaque(out);
		break;
	case '[':
		if (script->depth < SCRIPT_MAX_DEPTH)
			script->opened_at[script->depth++] = open_opaque(out);
		break;
	case ']':
		if (script->depth)
			close_opaque(out, script->opened_at[--script->depth]);
		break;
	default:
		break;
	}
}

static void change_setting(struct script *script, struct slice word)
{
	struct link_exchange *exchange = &script->exchange;
	uint32_t value;

	script_setting(script, word, "uid", &script->uid);
	script_setting(script, word, "auth", &script->flavor);
	script_setting(script, word, "conn", &exchange->connection);
	if (script_setting(script, word, "room", &value))
		exchange->reply_limit = MIN(value, RPC_MAX_MESSAGE);
	if (script_setting(script, word, "sink", &value) &&
	    exchange->ddp_count < RPC_MAX_DDP_RESULTS)
		exchange->ddp[exchange->ddp_count++].room = MIN(value, RPC_MAX_MESSAGE);
}

static void run_words(struct script *script, struct slice text);

static void run_command(struct script *script, struct slice word)
{

	for (size_t i = 0; i < ARRAY_SIZE(abbreviations); i++) {
		if (script_is(word, abbreviations[i].name))
			return run_words(script, slice_from_string(abbreviations[i].text));
	}
	if ((script->dialect && script->dialect(script, word)) || begin_call(script, word))
		return;
	script_begin(script, script_is(word, "raw") ? deliver_call : NULL);
	if (script_is(word, "again") && script->program)
		script->deliver = deliver_call;
	else if (script_is(word, "hangup"))
		link_close_all();
	else
		change_setting(script, word);
}

static void run_words(struct script *script, struct slice text)
{
	while (text.len) {
		struct slice word = script_split(&text, ' ');

		if (!word.len)
			continue;
		if (isalpha(word.data[0])) {
			run_command(script, word);
		} else if (word.data[0] == '>') {
			finish(script);
			keep_results(script, skip(word, 1));
		} else if (word.data[0] == '!') {
			finish(script);
			script->unjudged &= word.len > 1;
			judge(script, (uint32_t)number(skip(word, 1)));
		} else if (script->deliver && script->out.len < MAX_MESSAGE) {
			put_word(script, word);
		}
	}
}

void script_run(struct slice input, script_dialect *dialect)
{
	struct script script = { .dialect = dialect,
				 .carry = script_exchange,
				 .flavor = RPC_AUTH_SYS };

	script.results = slice_make(buffer_reserve(&script.out, 0), 0);
	run_words(&script, input);
	script_begin(&script, NULL);
	free(script.out.data);
}
