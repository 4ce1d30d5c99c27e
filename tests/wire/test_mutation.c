/*
 * Valid calls, spoiled at random from a seed. The daemon must answer each one whose RPC header is
 * intact, stay up, hold on to nothing, and touch nothing outside the export.
 *
 * Run: wire_cells tcp udp
 */
#include <sys/resource.h>

#include "tests/harness/harness.h"

enum {
	MAX_SAMPLES = 64,
	MAX_SAMPLE = 1024,
	MAX_FILE = 4 << 20,
	REPLY_ROOM = 8192,
	XID_AND_DIRECTION = 8,
};

struct corpus {
	size_t count;
	struct slice samples[MAX_SAMPLES];
	struct session *session; /* whose slot 0 the samples use, if any */
};

static uint64_t seed;

/* Keeps the call that @caller made last. */
static void keep(struct corpus *corpus, struct client *caller)
{
	const struct buffer *call = &call_scratch(caller)->out;

	assert_true(corpus->count < MAX_SAMPLES && call->len <= MAX_SAMPLE / 2);
	corpus->samples[corpus->count++] =
		slice_make(memcpy(test_memory(call->len), call->data, call->len), call->len);
}

static size_t mutate(uint8_t *call, size_t len, size_t from)
{
	static const uint32_t edges[] = { 0,	     1,		2,	  3,
					  4,	     63,	64,	  65,
					  255,	     256,	1025,	  0xffff,
					  1 << 20,   INT32_MAX, 1U << 31, UINT32_MAX - 3,
					  UINT32_MAX };
	size_t at, word, more;
	uint32_t value;

	if (len < from + sizeof(value))
		return len;
	at = from + random_below(&seed, len - from - (sizeof(value) - 1));
	word = at - at % sizeof(value);
	switch (random_below(&seed, 8)) {
	case 0:
		return at;
	case 1:
		more = random_below(&seed, 64);
		random_fill(&seed, call + len, more);
		return len + more;
	case 2:
		memmove(call + word, call + word + sizeof(value), len - word - sizeof(value));
		return len - sizeof(value);
	case 3:
	case 4:
		call[at] ^= 1 << random_below(&seed, 8);
		return len;
	case 5:
		value = htonl(random_below(&seed, 80)); /* operations, and most enums */
		break;
	default:
		value = htonl(edges[random_below(&seed, ARRAY_SIZE(edges))]);
	}
	memcpy(call + word, &value, sizeof(value));
	return len;
}

/* Gives a sample the slot's next sequence id, and returns the offset just past that SEQUENCE. */
static size_t renumber(struct call *call, struct session *session)
{
	const uint8_t *id = memmem(call->out.data, call->out.len, session->id, sizeof(session->id));
	size_t at = id - call->out.data + sizeof(session->id);

	patch_u32(call, at, ++session->sequence[0]);
	return at + 4 * sizeof(uint32_t);
}

static bool sequence_ran(struct call *call)
{
	get_u32(call);
	get_opaque(call);
	if (get_u32(call) == 0)
		return false;
	assert_int_equal(get_u32(call), OP_SEQUENCE);
	return get_u32(call) == ST_OK;
}

static void try_one(struct client *caller, const struct corpus *corpus, size_t header)
{
	struct slice sample = corpus->samples[random_below(&seed, corpus->count)];
	struct call *call = call_from_bytes(call_new(caller), sample.data, sample.len);
	bool spoil_header = !corpus->session && random_below(&seed, 8) == 0;
	size_t len = sample.len, from = spoil_header ? XID_AND_DIRECTION : header;
	uint8_t bytes[MAX_SAMPLE];
	enum clnt_stat status;

	patch_u32(call, 0, caller->next_xid++);
	if (corpus->session)
		from = renumber(call, corpus->session);
	memcpy(bytes, call->out.data, len);
	for (uint64_t times = 1 + random_below(&seed, 3); times; times--)
		len = mutate(bytes, len, from);
	call_from_bytes(call, bytes, len)->reply_max = REPLY_ROOM;

	if (spoil_header) {
		call_send(call);
		if (call_try(call_start(call_scratch(caller), PROGRAM_NFS, 3, V3_NULL)) !=
		    RPC_SUCCESS) {
			assert_true(caller->closed);
			client_reconnect(caller);
		}
	} else {
		status = call_try(call);
		expect(status != RPC_TIMEDOUT && status != RPC_CANTRECV, "%s",
		       clnt_sperrno(status));
		/* A slot moves on only if its SEQUENCE ran. */
		if (corpus->session && (status != RPC_SUCCESS || !sequence_ran(call)))
			corpus->session->sequence[0]--;
	}
	call_free(call);
}

static void try_many(struct client *caller, const struct corpus *corpus)
{
	size_t header = call_start(call_scratch(caller), PROGRAM_NFS, 3, V3_NULL)->out.len;
	struct text canary = server_path(server, "canary");
	int rounds = server->transport == TRANSPORT_RDMA ? 300
		     : server->force_defer_ms		 ? 1000
							 : 10000;
	struct stat before, after;

	local_write(canary.s, TEXT, 0666);
	before = local_stat(server->dir);
	seed = random_seed();
	for (int i = 0; i < rounds; i++)
		try_one(caller, corpus, header);
	server_await_stat(server, "requests", 0, 0);
	after = local_stat(server->dir);
	assert_true(local_holds(canary.s, TEXT));
	assert_int_equal(after.st_nlink, before.st_nlink);
}

/* As an ordinary user, whatever becomes of the credential. */
static void prepare(void)
{
	/* A spoiled call may turn out to be an ALLOCATE of the whole disk. */
	must(prlimit(server->pid, RLIMIT_FSIZE, &(struct rlimit){ MAX_FILE, MAX_FILE }, NULL));
	export_to(text("*(rw,async,all_squash,anonuid=%d,anongid=%d)", ALICE, ALICE).s);
	local_write("file", noise(3000), 0644);
	must(chown("file", ALICE, ALICE));
}

#define KEEP(call) (assert_ok(call), keep(&corpus, caller))

static void spoiled_nfs3_calls(void)
{
	const struct v3_sattr everything = { .set = SET_MODE | SET_UID | SET_GID | SET_SIZE |
						    SET_ATIME | SET_MTIME_NOW,
					     .mode = 0644,
					     .uid = ALICE,
					     .gid = ALICE,
					     .size = 2000 };
	struct client *caller = client;
	struct corpus corpus = { 0 };
	const struct fh *file;

	prepare();
	file = handle("file");
	KEEP(v3_getattr(caller, file, NULL));
	KEEP(v3_setattr(caller, file, &everything, NULL, NULL));
	KEEP(v3_lookup(caller, &root, "..", NULL));
	KEEP(v3_access(caller, file, MAY_ANYTHING, NULL));
	KEEP(v3_read(caller, file, 10, 1001, NULL));
	KEEP(v3_write(caller, file, 10, TEXT, WRITE_FILE_SYNC, NULL));
	KEEP(v3_commit(caller, file, NULL));
	KEEP(v3_create(caller, &root, "new", CREATE_UNCHECKED, &everything, NULL));
	KEEP(v3_create_exclusive(caller, &root, "only", 1, NULL));
	KEEP(v3_mkdir(caller, &root, "dir", V3_MODE(0755), NULL));
	KEEP(v3_symlink(caller, &root, "link", "../canary", NULL));
	KEEP(v3_readlink(caller, handle("link"), NULL));
	KEEP(v3_mknod(caller, &root, "fifo", FT_FIFO, 0, NULL));
	KEEP(v3_link(caller, file, &root, "hard", NULL));
	KEEP(v3_rename(caller, &root, "hard", &root, "new", NULL));
	KEEP(v3_remove(caller, &root, "new", NULL));
	KEEP(v3_rmdir(caller, &root, "dir", NULL));
	KEEP(v3_fsstat(caller, &root, NULL));
	KEEP(v3_fsinfo(caller, &root, NULL));
	KEEP(v3_pathconf(caller, &root, NULL));
	for (int plus = 0; plus < 2; plus++) {
		v3_put_readdir(call_scratch(caller), &root, plus, &(struct v3_listing){ 0 }, 4096);
		keep(&corpus, caller);
	}
	KEEP(mnt_mount(caller, server_path(server, "export").s, NULL, NULL));
	try_many(caller, &corpus);
}

/* Keeps the COMPOUND that was built last, which was never sent, and begins the next. */
static struct call *keep_and_begin(struct corpus *corpus, struct session *session,
				   const struct fh *fh)
{
	keep(corpus, session->client);
	session->sequence[0]--;
	return v4_begin(session, fh);
}

static void put_setattr(struct call *call, const struct v4_file *file)
{
	static const uint32_t one_allowing_ace[] = { 1, 0, 0, 0x16019f };
	size_t begun;

	put_stateid(v4_op(call, OP_SETATTR), &file->stateid);
	begun = put_attrs_begin(call, ATTR(SIZE) | ATTR(ACL) | ATTR(OWNER));
	put_u64(call, 2000);
	for (size_t i = 0; i < ARRAY_SIZE(one_allowing_ace); i++)
		put_u32(call, one_allowing_ace[i]);
	put_string(call, "OWNER@");
	put_string(call, "1000");
	put_attrs_end(call, begun);
}

static void put_range_op(struct call *call, enum v4_op op, const struct v4_file *file)
{
	put_stateid(v4_op(call, op), &file->stateid);
	put_u64(call, 5);
	put_u64(call, 100);
}

static void put_copy(struct call *call, const struct v4_file *file)
{
	static const uint32_t range_and_wishes[] = { 0, 0, 0, 1000, 0, 100, true, false, 0 };

	put_stateid(v4_op(v4_op(call, OP_SAVEFH), OP_COPY), &file->stateid);
	put_stateid(call, &file->stateid);
	for (size_t i = 0; i < ARRAY_SIZE(range_and_wishes); i++)
		put_u32(call, range_and_wishes[i]);
}

static void put_xattr_ops(struct call *call)
{
	put_u32(v4_op(call, OP_SETXATTR), 0);
	put_string(call, "name");
	put_string(call, "value");
	put_string(v4_op(call, OP_GETXATTR), "name");
	put_u64(v4_op(call, OP_LISTXATTRS), 0);
	put_u32(call, 1000);
}

#define NEXT(fh) keep_and_begin(corpus, session, fh)

static void collect_compounds(struct corpus *corpus, struct v4_file *file)
{
	struct session *session = file->session;
	struct v4_file other = { .session = session, .create = true };
	const struct fh *dir = handle4(session, "");
	struct call *call;

	assert_ok(v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	keep(corpus, session->client);
	assert_ok(v4_unlock(file, (struct v4_range){ 5, 5 }));
	keep(corpus, session->client);
	assert_ok(v4_write(file, 5, TEXT));
	keep(corpus, session->client);

	v4_put_read(call = v4_begin(session, &file->fh), &file->stateid, 5, 1001);
	put_bitmap(v4_op(NEXT(&file->fh), OP_GETATTR), ATTR(TIME_ACCESS) - 1);
	put_setattr(NEXT(&file->fh), file);
	v4_put_readdir(NEXT(dir), 0, 4096, ATTR(TYPE) | ATTR(OWNER) | ATTR(ACL));
	v4_put_readdir(NEXT(NULL), 0, 4096, ATTR(FSID));
	v4_put_mkdir(NEXT(dir), "dir");
	put_string(v4_op(v4_op(call, OP_LOOKUPP), OP_REMOVE), "dir");
	v4_put_open(NEXT(dir), &other, "new");
	put_string(v4_op(v4_put_fh(v4_op(call, OP_SAVEFH), dir), OP_LINK), "hard");
	put_string(v4_op(v4_op(NEXT(dir), OP_SAVEFH), OP_RENAME), "hard");
	put_string(call, "moved");
	put_string(v4_op(NEXT(dir), OP_SECINFO), "new");
	put_range_op(NEXT(&file->fh), OP_ALLOCATE, file);
	put_range_op(call, OP_DEALLOCATE, file);
	put_copy(NEXT(&file->fh), file);
	put_xattr_ops(NEXT(&file->fh));
	for (enum v4_op op = OP_READ_PLUS; op <= OP_SEEK; op++) {
		put_stateid(v4_op(NEXT(&file->fh), op), &file->stateid);
		put_u64(call, 5);
		put_u32(call, 1);
	}
	keep(corpus, session->client);
	session->sequence[0]--;
}

static void spoiled_nfs4_calls_outside_a_session(void)
{
	struct corpus corpus = { 0 };
	struct session *session, other;
	struct client *caller;

	prepare();
	session = log_in(0);
	caller = session->client;
	collect_compounds(&corpus, open4(session, "file"));
	KEEP(v4_try_login(&other, caller, 0, "other"));
	KEEP(v4_try_login(&other, caller, 1, "another"));
	KEEP(v4_bind(&other));
	try_many(caller, &corpus);
}

static void spoiled_nfs4_calls_in_a_session(void)
{
	struct corpus corpus = { 0 };

	prepare();
	corpus.session = log_in(2);
	collect_compounds(&corpus, open4(corpus.session, "file"));
	try_many(corpus.session->client, &corpus);
	assert_ok(v4_renew(corpus.session));
}

static const struct wire_test tests[] = {
	WIRE_TEST(spoiled_nfs3_calls),
	WIRE_TEST(spoiled_nfs4_calls_outside_a_session, .only = ON_CONNECTIONS),
	WIRE_TEST(spoiled_nfs4_calls_in_a_session, .only = ON_CONNECTIONS),
};

WIRE_MAIN(tests)
