/* What a test can do to the fake, and the fake's plumbing. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/fabric/fake/private.h"

enum {
	GENEROUS = 65536,
	GENEROUS_READS = 128,
	GENEROUS_INLINE = 512,
};

struct fake fake;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_announced = PTHREAD_COND_INITIALIZER;

static struct {
	const char *verb, *hit;
	int err;
	unsigned int countdown;
} fault;

int fake_lock(void)
{
	return pthread_mutex_lock(&lock);
}

void fake_unlock(int *unused)
{
	pthread_mutex_unlock(&lock);
}

void fake_await_work(void)
{
	pthread_cond_wait(&work_announced, &lock);
}

void fake_announce_work(void)
{
	pthread_cond_signal(&work_announced);
}

static bool on_server_thread(void)
{
	return gettid() != getpid();
}

bool fake_is_server(const struct ibv_context *verbs)
{
	return adapter_of(verbs)->server;
}

int fake_fault(const char *verb)
{
	if (!on_server_thread())
		return 0;
	if (fault.countdown > 0 && --fault.countdown == 0) {
		fault.hit = verb;
		return errno = EIO;
	}
	return fault.verb && strcmp(fault.verb, verb) == 0 ? errno = fault.err : 0;
}

void fake_break(const char *verb, int err)
{
	LOCKED;
	fault.verb = verb;
	fault.err = err;
}

void fake_break_nth(unsigned int n)
{
	LOCKED;
	fault.countdown = n;
	fault.hit = NULL;
}

const char *fake_broken(void)
{
	LOCKED;
	return fault.hit;
}

void fake_time_out(unsigned int addresses, unsigned int routes)
{
	LOCKED;
	fake.address_time_outs = addresses;
	fake.route_time_outs = routes;
}

void fake_stall(bool stalled)
{
	LOCKED;
	fake.stalled = stalled;
	fake.allowance = 0;
	fake_announce_work();
}

void fake_let_through(size_t bytes)
{
	LOCKED;
	fake.allowance += bytes;
	fake_announce_work();
}

void fake_delay(bool delayed)
{
	LOCKED;
	fake.delayed = delayed;
	fake_announce_work();
}

struct fake_census fake_census(void)
{
	LOCKED;
	return fake.census;
}

void *fake_allocate(size_t size)
{
	void *memory;

	rule(posix_memalign(&memory, sizeof(max_align_t), size) == 0);
	return memset(memory, 0, size);
}

void *fake_new(size_t size)
{
	fake.census.objects += on_server_thread();
	return fake_allocate(size);
}

void fake_free(void *object)
{
	fake.census.objects -= on_server_thread();
	free(object);
}

static void adapter_init(struct adapter *adapter, struct fake_spec spec)
{
	spec.max_qp_wr = spec.max_qp_wr ?: GENEROUS;
	spec.max_cqe = spec.max_cqe ?: GENEROUS;
	spec.max_srq_wr = spec.max_srq_wr ?: GENEROUS;
	spec.max_reads = spec.max_reads ?: GENEROUS_READS;
	spec.max_message = spec.max_message ?: UINT32_MAX;
	spec.max_inline = MAX(spec.max_inline ?: GENEROUS_INLINE, 0);
	adapter->spec = spec;
	mailbox_init(&adapter->async);
	snprintf(adapter->device.name, sizeof(adapter->device.name), "%s", spec.address);
	adapter->device.transport_type =
		spec.fabric == RDMA_FABRIC_IWARP ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
	adapter->verbs = (struct ibv_context){ .device = &adapter->device,
					       .ops = fake_ops,
					       .async_fd = adapter->async.fd,
					       .num_comp_vectors = 1 };
}

void fake_add_device(const struct fake_spec *spec)
{
	struct link *link = fake_allocate(sizeof(*link));
	pthread_t wire;
	LOCKED;

	if (LIST_EMPTY(&fake.links))
		rule(pthread_create(&wire, NULL, fake_run_wire, NULL) == 0);
	rule(addr_parse(spec->address, &link->address));
	adapter_init(&link->server, fake_with_provider(*spec));
	adapter_init(&link->client,
		     (struct fake_spec){ .address = spec->address, .fabric = spec->fabric });
	link->server.server = true;
	LIST_INSERT_HEAD(&fake.links, link, link);
}

struct link *fake_link(const union net_addr *address)
{
	struct link *link;

	LIST_FOREACH(link, &fake.links, link) {
		if (!link->removed && slice_equal(addr_bytes(&link->address), addr_bytes(address)))
			break;
	}
	return link;
}

static struct link *link_named(const char *name)
{
	union net_addr address;

	rule(addr_parse(name, &address) && fake_link(&address));
	return fake_link(&address);
}

void fake_remove_device(const char *address)
{
	LOCKED;
	struct link *link = link_named(address);

	link->removed = true;
	fake_announce_removal(link);
}

void fake_raise(const char *address, int type)
{
	LOCKED;
	mailbox_put(&link_named(address)->server.async, NULL)->async.event_type = type;
}

void fake_forget_events(void)
{
	struct link *link;
	LOCKED;

	LIST_FOREACH(link, &fake.links, link)
		mailbox_purge(&link->server.async, NULL);
}

void mailbox_init(struct mailbox *mailbox)
{
	mailbox->fd = (int)must(eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC));
	TAILQ_INIT(&mailbox->letters);
}

void mailbox_fini(struct mailbox *mailbox)
{
	rule(TAILQ_EMPTY(&mailbox->letters));
	close(mailbox->fd);
}

struct letter *mailbox_put(struct mailbox *mailbox, void *about)
{
	struct letter *letter = fake_allocate(sizeof(*letter));

	letter->about = about;
	TAILQ_INSERT_TAIL(&mailbox->letters, letter, link);
	eventfd_write(mailbox->fd, 1);
	return letter;
}

static struct letter *withdraw(struct mailbox *mailbox, struct letter *letter)
{
	eventfd_t one;

	TAILQ_REMOVE(&mailbox->letters, letter, link);
	eventfd_read(mailbox->fd, &one);
	return letter;
}

struct letter *mailbox_take(struct mailbox *mailbox)
{
	errno = EAGAIN;
	return TAILQ_EMPTY(&mailbox->letters) ? NULL
					      : withdraw(mailbox, TAILQ_FIRST(&mailbox->letters));
}

void mailbox_purge(struct mailbox *mailbox, const void *about)
{
	struct letter *letter;

	TAILQ_FOREACH_SAFE(letter, &mailbox->letters, link) {
		if (letter->about == about)
			free(withdraw(mailbox, letter));
	}
}
