/*
 * The listener has a thread and an event base of its own, so that no scraper can delay the timers
 * of the main thread. Every label value but an export's path is one of our own constants.
 */
#include "daemon/service/metrics.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <inttypes.h>
#include <jansson.h>
#include <unistd.h>

#include "daemon/service/counters.h"
#include "daemon/service/listeners.h"
#include "daemon/service/service.h"
#include "daemon/service/statuses.h"
#include "daemon/service/trouble.h"
#include "rpc/sched/thread.h"
#include "rpc/stats/histograms.h"
#include "rpc/util/log.h"
#include "xprt/socket/socket.h"

#define LATENCY	       "rnfsd_call_duration_seconds"
#define EXPORT_LATENCY "rnfsd_export_call_duration_seconds"

enum {
	MAX_HEADER_BYTES = 8192,
	PEER_TIMEOUT_S = 10,
	BACKLOG = 16,
	RETRY_US = 100000,
};

struct family {
	char name[64];
};

static struct family begin_family(struct evbuffer *out, const char *name, bool gauge,
				  const char *help)
{
	struct family family;

	snprintf(family.name, sizeof(family.name), "rnfsd_%s%s", name, gauge ? "" : "_total");
	evbuffer_add_printf(out, "# HELP %s %s.\n# TYPE %s %s\n", family.name, help, family.name,
			    gauge ? "gauge" : "counter");
	return family;
}

static void put_single(struct evbuffer *out, const char *name, bool gauge, const char *help,
		       uint64_t value)
{
	evbuffer_add_printf(out, "%s %" PRIu64 "\n", begin_family(out, name, gauge, help).name,
			    value);
}

static void put_counter(struct evbuffer *out, const struct counter *counter, const uint64_t *values)
{
	bool gauge = counter->flags & COUNTER_GAUGE;
	struct family family;

	if (!(counter->flags & COUNTER_BY_TRANSPORT)) {
		put_single(out, counter->name, gauge, counter->help, values[0]);
		return;
	}
	family = begin_family(out, counter->name, gauge, counter->help);
	for (enum xprt_kind kind = 0; kind < XPRT_KINDS; kind++)
		evbuffer_add_printf(out, "%s{transport=\"%s\"} %" PRIu64 "\n", family.name,
				    xprt_kind_name(kind), values[kind]);
}

static void put_procs(struct evbuffer *out, const struct rpc_stats *stats)
{
	struct family family =
		begin_family(out, "procedure_calls", false, "Calls of each procedure");
	const struct rpc_program *program;

	for (unsigned int i = 0; (program = rpc_program_at(i)); i++)
		for (uint32_t proc = 0; proc < program->nprocs; proc++)
			if (program->procs[proc].name)
				evbuffer_add_printf(
					out, "%s{program=\"%s\",procedure=\"%s\"} %" PRIu64 "\n",
					family.name, program->name, program->procs[proc].name,
					stats->procs[i][proc]);
}

static void put_operations(struct evbuffer *out)
{
	struct family family =
		begin_family(out, "nfs4_operations", false, "Runs of each NFSv4 operation");
	struct nfs4_op_stats stats;

	for (unsigned int i = 0; nfs4_op_stats_read(i, &stats); i++)
		evbuffer_add_printf(out, "%s{operation=\"%s\"} %" PRIu64 "\n", family.name,
				    stats.name, stats.runs);
}

/* Gives the bound of one bucket in every @step. */
static void put_histogram(struct evbuffer *out, const char *name, const char *labels,
			  const uint64_t *buckets, uint64_t sum_ns, unsigned int step)
{
	uint64_t count = 0;

	for (unsigned int i = 0; i < RPC_LATENCY_BUCKETS; i++) {
		char bound[32] = "+Inf";

		count += buckets[i];
		if (i + 1 < RPC_LATENCY_BUCKETS && i % step != 0)
			continue;
		if (i + 1 < RPC_LATENCY_BUCKETS)
			snprintf(bound, sizeof(bound), "%.9g",
				 (double)((uint64_t)RPC_LATENCY_FIRST_NS << i) / NS_PER_S);
		evbuffer_add_printf(out, "%s_bucket{%s,le=\"%s\"} %" PRIu64 "\n", name, labels,
				    bound, count);
	}
	evbuffer_add_printf(out, "%s_sum{%s} %.9f\n", name, labels, (double)sum_ns / NS_PER_S);
	evbuffer_add_printf(out, "%s_count{%s} %" PRIu64 "\n", name, labels, count);
}

static void put_latency(struct evbuffer *out, const struct rpc_stats *stats)
{
	const struct rpc_program *program;
	char labels[64];

	evbuffer_add_printf(out,
			    "# HELP " LATENCY " Time from the arrival of a call to its reply.\n"
			    "# TYPE " LATENCY " histogram\n");
	for (unsigned int i = 0; (program = rpc_program_at(i)); i++) {
		snprintf(labels, sizeof(labels), "program=\"%s\"", program->name);
		put_histogram(out, LATENCY, labels, stats->latency[i], stats->latency_ns[i], 1);
	}
}

struct path_label {
	char text[sizeof("\\\\377") * PATH_MAX];
};

/* A label must be UTF-8. What cannot stand in one is written in octal, as in an exports file. */
static void make_path_label(struct path_label *label, const char *path)
{
	json_t *as_utf8 = json_string(path);
	char *end = label->text;

	for (const unsigned char *c = (const unsigned char *)path; *c; c++) {
		if (*c < ' ' || *c == '"' || *c == '\\' || (*c >= 0x7f && !as_utf8))
			end += sprintf(end, "\\\\%03o", *c);
		else
			*end++ = (char)*c;
	}
	*end = '\0';
	json_decref(as_utf8);
}

struct page {
	struct evbuffer *out;
	struct family family;
	struct export_names names;
};

static void put_export_latency(struct page *page)
{
	struct rpc_histogram *all;
	ssize_t count = rpc_histograms_read(&all);
	struct path_label path;
	char labels[sizeof(path) + 128];

	evbuffer_add_printf(page->out,
			    "# HELP " EXPORT_LATENCY " The same, by export and operation.\n"
			    "# TYPE " EXPORT_LATENCY " histogram\n");
	for (ssize_t i = 0; i < count; i++) {
		const struct rpc_histogram *each = &all[i];
		const char *export =
			each->program ? export_name(&page->names, each->subject) : "others";

		if (!export)
			continue;
		make_path_label(&path, export);
		snprintf(labels, sizeof(labels), "export=\"%s\",program=\"%s\",operation=\"%s\"",
			 path.text, each->program ?: "", each->operation ?: "");
		put_histogram(page->out, EXPORT_LATENCY, labels, each->buckets, each->sum_ns, 2);
	}
	free(all);
}

static void put_error(const char *status, uint64_t count, void *arg)
{
	struct page *page = arg;

	evbuffer_add_printf(page->out, "%s{status=\"%s\"} %" PRIu64 "\n", page->family.name, status,
			    count);
}

static void put_trouble(const struct trouble *trouble, void *arg)
{
	struct page *page = arg;
	const char *export = export_name(&page->names, trouble->subject);
	struct path_label path;

	if (!export && trouble->subject)
		return;
	make_path_label(&path, export ?: "-");
	evbuffer_add_printf(page->out, "%s{export=\"%s\",kind=\"%s\"} 1\n", page->family.name,
			    path.text, trouble_kind_name(trouble->kind));
}

static void put_outcomes(struct evbuffer *out)
{
	struct page page = { .out = out };

	put_export_latency(&page);
	page.family = begin_family(out, "errors", false, "NFS replies with each error status");
	error_counts_each(put_error, &page);
	page.family = begin_family(out, "export_trouble", true,
				   "Present while an export is stalled, full or slow");
	troubles_each(put_trouble, &page);
	export_names_free(&page.names);
}

static void put_upcalls(struct evbuffer *out, const char *name, bool gauge, const char *help,
			size_t offset)
{
	struct family family = begin_family(out, name, gauge, help);
	struct upcall_stats stats;

	for (unsigned int i = 0; upcall_stats_read(i, &stats); i++)
		evbuffer_add_printf(out, "%s{cache=\"%s\"} %" PRIu64 "\n", family.name, stats.name,
				    *(const uint64_t *)((const char *)&stats + offset));
}

static void put_waits(struct evbuffer *out, const char *name, bool gauge, const char *help,
		      size_t offset)
{
	struct family family = begin_family(out, name, gauge, help);
	struct wait_stats stats;

	for (unsigned int i = 0; wait_stats_read(i, &stats); i++)
		evbuffer_add_printf(out, "%s{reason=\"%s\"} %" PRIu64 "\n", family.name,
				    stats.reason,
				    *(const uint64_t *)((const char *)&stats + offset));
}

static void put_service(struct evbuffer *out)
{
	struct service_status status = service_status();
	struct exports_table *table = service_exports();

	put_single(out, "uptime_seconds", true, "Time since the start",
		   (clock_ms() - status.started_ms) / 1000);
	put_single(out, "refused_lines", true,
		   "Lines of the exports files whose paths are not served", table->refused);
	put_single(out, "reloads", false, "Reloads tried", status.reloads);
	put_single(out, "last_reload_failed", true, "1 if the last reload changed nothing",
		   status.last_reload_failed);
	exports_free(table);
}

static void on_scrape(struct evhttp_request *request, void *unused)
{
	struct evbuffer *out = evhttp_request_get_output_buffer(request);
	const struct counter *counter;
	struct counters counters;

	counters_read(&counters);
	counters_take_census(&counters);
	for (unsigned int i = 0; (counter = counter_at(i)); i++)
		put_counter(out, counter, counter_values(counter, &counters));
	put_procs(out, &counters.rpc);
	put_operations(out);
	put_latency(out, &counters.rpc);
	put_outcomes(out);
	put_upcalls(out, "upcalls", false, "Questions put to a name service",
		    offsetof(struct upcall_stats, upcalls));
	put_upcalls(out, "upcall_timeouts", false, "Questions that were not answered in time",
		    offsetof(struct upcall_stats, timeouts));
	put_upcalls(out, "upcall_entries", true, "Answers in the cache",
		    offsetof(struct upcall_stats, entries));
	put_waits(out, "waits", false, "Times that a request began to wait",
		  offsetof(struct wait_stats, waits));
	put_waits(out, "wait_timeouts", false, "Waits that ran out of time",
		  offsetof(struct wait_stats, timeouts));
	put_waits(out, "waiting", true, "Requests that are waiting",
		  offsetof(struct wait_stats, waiting));
	put_service(out);

	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
			  "text/plain; version=0.0.4; charset=utf-8");
	evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

/* Out of descriptors, the listener stays readable, and the loop would spin. */
static void on_accept_error(struct evconnlistener *listener, void *unused)
{
	usleep(RETRY_US);
}

static void *run(void *base)
{
	event_base_dispatch(base);
	return NULL;
}

static int listen_on(struct event_base *base, struct evhttp *http, const union net_addr *addr)
{
	int fd = socket_bind(addr, SOCK_STREAM);
	struct evconnlistener *listener =
		fd < 0 ? NULL
		       : evconnlistener_new(base, NULL, NULL, LEV_OPT_CLOSE_ON_EXEC, BACKLOG, fd);

	if (!listener)
		return fd < 0 ? fd : -errno;
	evconnlistener_set_error_cb(listener, on_accept_error);
	return evhttp_bind_listener(http, listener) ? 0 : -ENOMEM;
}

bool metrics_start(const struct settings *settings)
{
	static struct event_base *base;
	static struct evhttp *http;
	char hosts[SETTING_MAX_TEXT], *rest = hosts;
	union net_addr addr;
	int err;

	if (!settings->metrics_port)
		return true;
	base = event_base_new();
	http = base ? evhttp_new(base) : NULL;
	if (!http || evhttp_set_cb(http, "/metrics", on_scrape, NULL) || rpc_histograms_start()) {
		log_error("cannot serve metrics: out of memory");
		return false;
	}
	evhttp_set_allowed_methods(http, EVHTTP_REQ_GET);
	evhttp_set_max_headers_size(http, MAX_HEADER_BYTES);
	evhttp_set_max_body_size(http, 0);
	evhttp_set_timeout(http, PEER_TIMEOUT_S);

	snprintf(hosts, sizeof(hosts), "%s", settings->metrics_listen);
	while (rest && addr_parse(strsep(&rest, ","), &addr)) {
		addr_set_port(&addr, settings->metrics_port);
		err = listen_on(base, http, &addr);
		if (err) {
			log_error("cannot listen on %s for metrics: %s; change metrics_port or "
				  "metrics_listen",
				  addr_endpoint(&addr).text, listen_strerror(err));
			return false;
		}
		log_info("listening on http://%s/metrics", addr_endpoint(&addr).text);
	}
	err = thread_spawn(run, base);
	if (err)
		log_error("cannot serve metrics: %s", strerror(-err));
	return !err;
}
